#include "gateway/api/requests.h"

#include "protocol/document.h"
#include "support/memory.h"

enum {
    DEFAULT_TIMEOUT_S = 300,
    MAX_IDEMPOTENCY_KEY_SIZE = 255,
};

static bool parse_body(struct span body, json_t **object, struct error *err)
{
    if (span_trim(body).size == 0)
        body = span_of("{}");
    if (!document_parse(body, object, err))
        return error_wrap(err, "the body");
    return true;
}

/* Returns a borrowed member of the object, or NULL if the member is absent or null. */
static json_t *get_member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

/* Returns true for an absent value, null, [] and {}. */
static bool is_empty(const json_t *value)
{
    if (json_is_array(value))
        return json_array_size(value) == 0;
    if (json_is_object(value))
        return json_object_size(value) == 0;
    return value == NULL || json_is_null(value);
}

static bool read_timeout(const json_t *object, bool is_required, long *seconds, struct error *err)
{
    const json_t *value = get_member(object, "timeout");
    if (value == NULL && !is_required) {
        *seconds = DEFAULT_TIMEOUT_S;
        return true;
    }
    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || number > INT32_MAX)
        return error_set(err, ERROR_MALFORMED, "timeout must be a number of seconds from 0 to %d",
                         INT32_MAX);
    *seconds = (long)number;
    if ((double)*seconds < number)
        (*seconds)++;
    return true;
}

static bool check_metadata(json_t *metadata, struct error *err)
{
    if (metadata != NULL && !json_is_object(metadata))
        return error_set(err, ERROR_MALFORMED, "metadata must be an object of strings");
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value)
        if (!json_is_string(value))
            return error_set(err, ERROR_MALFORMED, "metadata: the value of %s must be a string",
                             key);
    return true;
}

/* Sets *is_offline if the body denies internet access, under either spelling of the member. */
static bool read_internet_access(const json_t *object, bool *is_offline, struct error *err)
{
    static const char *const spellings[] = {"allow_internet_access", "allowInternetAccess"};
    *is_offline = false;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const json_t *allowed = get_member(object, spellings[i]);
        if (allowed != NULL && !json_is_boolean(allowed))
            return error_set(err, ERROR_MALFORMED, "%s must be true or false", spellings[i]);
        if (json_is_false(allowed))
            *is_offline = true;
    }
    return true;
}

/*
 * Rejects the network rules that the gateway cannot enforce. Ignoring such a rule would leave open
 * what the client believes to be blocked.
 */
static bool check_network_rules(json_t *rules, struct error *err)
{
    if (rules != NULL && !json_is_object(rules))
        return error_set(err, ERROR_MALFORMED, "network must be an object");
    const char *name;
    json_t *rule;
    json_object_foreach(rules, name, rule)
        if (strcmp(name, "allowPublicTraffic") != 0 && !is_empty(rule))
            return error_set(err, ERROR_INVALID,
                             "network.%s is not offered; there are allow_internet_access, and a "
                             "template's allowed_networks",
                             name);
    return true;
}

bool requests_parse_create(struct span body, const struct templates *templates,
                           struct sandbox_spec *spec, struct error *err)
{
    json_auto_t *object = NULL;
    if (!parse_body(body, &object, err))
        return false;
    const char *name;
    if (!document_optional_text(object, "templateID", &name, err))
        return false;
    spec->template_name = text_normalize(name != NULL ? name : "base");
    spec->metadata = json_incref(get_member(object, "metadata"));
    spec->variables = json_incref(get_member(object, "envVars"));

    if (spec->variables != NULL && !document_check_variables(spec->variables, err))
        return error_wrap(err, "envVars");
    if (!is_empty(get_member(object, "volumeMounts")))
        return error_set(err, ERROR_UNSUPPORTED, "this gateway does not offer volumes");
    if (!read_timeout(object, false, &spec->timeout_s, err))
        return false;
    if (!check_metadata(spec->metadata, err))
        return false;
    if (!read_internet_access(object, &spec->is_offline, err))
        return false;
    if (!check_network_rules(get_member(object, "network"), err))
        return false;
    return templates_find(templates, spec->template_name, &spec->template, err);
}

bool requests_parse_idempotency_key(const char *header, struct sandbox_spec *spec,
                                    struct error *err)
{
    if (header == NULL || header[0] == '\0')
        return true;
    if (strlen(header) > MAX_IDEMPOTENCY_KEY_SIZE)
        return error_set(err, ERROR_INVALID, "Idempotency-Key may have %d characters at most",
                         MAX_IDEMPOTENCY_KEY_SIZE);
    spec->idempotency_key = text_copy(header);
    return true;
}

bool requests_parse_timeout(struct span body, bool is_required, long *seconds, struct error *err)
{
    json_auto_t *object = NULL;
    if (!parse_body(body, &object, err))
        return false;
    return read_timeout(object, is_required, seconds, err);
}
