#include "gateway/api/requests.h"

#include "gateway/api/unsupported.h"
#include "gateway/storage/template_records.h"
#include "protocol/document.h"
#include "support/memory.h"

#include <ctype.h>

enum {
    DEFAULT_TIMEOUT_S = 300,
    MAX_IDEMPOTENCY_KEY_SIZE = 255,
    MAX_HOST_MASK_SIZE = 255,
    MAX_TAGS = 100,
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

/* Reads an optional size, rounded up. Very large values are capped. */
static bool read_size(const json_t *object, const char *name, int *size, struct error *err)
{
    const json_t *value = get_member(object, name);
    double number = json_number_value(value);
    if (value != NULL && (!json_is_number(value) || number < 0))
        return error_set(err, ERROR_MALFORMED, "%s must be a number, and not negative", name);
    *size = number < LIMITS_MAX_COUNT ? (int)(number + 0.999) : LIMITS_MAX_COUNT;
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

/* Sets *flag if the optional member `name` is false, and otherwise leaves it as it is. */
static bool set_if_false(const json_t *object, const char *name, bool *flag, struct error *err)
{
    const json_t *value = get_member(object, name);
    if (value != NULL && !json_is_boolean(value))
        return error_set(err, ERROR_MALFORMED, "%s must be true or false", name);
    if (json_is_false(value))
        *flag = true;
    return true;
}

static bool read_host_mask(const json_t *network, char **mask, struct error *err)
{
    const char *text;
    if (!document_optional_text(network, "maskRequestHost", &text, err))
        return false;
    const struct span host = span_trim(span_of(text != NULL ? text : ""));
    if (host.size == 0)
        return true;
    *mask = memory_check(strndup(host.data, host.size));
    bool is_valid = host.size <= MAX_HOST_MASK_SIZE;
    for (const char *at = *mask; *at != '\0'; at++)
        if (!isgraph((unsigned char)*at) || *at == '/')
            is_valid = false;
    if (!is_valid)
        return error_set(err, ERROR_INVALID,
                         "maskRequestHost must be a host name in ASCII of up to %d characters, "
                         "such as localhost:${PORT}",
                         MAX_HOST_MASK_SIZE);
    return true;
}

/*
 * Rejects the network rules that the gateway cannot enforce. Ignoring such a rule would leave open
 * what the client believes to be blocked.
 */
static bool check_network_rule(const char *name, const json_t *rule, struct error *err)
{
    if (is_empty(rule) || strcmp(name, "allowPublicTraffic") == 0 ||
        strcmp(name, "exposeLocalhostPorts") == 0 || strcmp(name, "maskRequestHost") == 0)
        return true;
    if (strcmp(name, "httpsPorts") == 0)
        return error_set(err, ERROR_INVALID,
                         "network.httpsPorts is not offered; serve plain HTTP in the sandbox, and "
                         "the gateway adds TLS");
    return error_set(err, ERROR_INVALID,
                     "network.%s is not offered; use allow_internet_access, or a "
                     "template's allowed_networks",
                     name);
}

static bool read_network(json_t *network, struct port_settings *ports, struct error *err)
{
    if (network == NULL)
        return true;
    if (!json_is_object(network))
        return error_set(err, ERROR_MALFORMED, "network must be an object");
    const char *name;
    json_t *rule;
    json_object_foreach(network, name, rule)
        if (!check_network_rule(name, rule, err))
            return false;
    if (!set_if_false(network, "allowPublicTraffic", &ports->needs_token, err) ||
        !set_if_false(network, "exposeLocalhostPorts", &ports->hides_loopback, err) ||
        !read_host_mask(network, &ports->host_mask, err))
        return error_wrap(err, "network");
    return true;
}

bool requests_parse_create(struct span body, struct sandbox_spec *spec, struct error *err)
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
        return error_set(err, ERROR_UNSUPPORTED,
                         "this gateway does not offer volumes; " UNSUPPORTED_VOLUMES_ADVICE);
    if (!read_timeout(object, false, &spec->timeout_s, err))
        return false;
    if (!read_size(object, "memoryMB", &spec->memory_mb, err) ||
        !read_size(object, "cpuCount", &spec->cpu_count, err))
        return false;
    if (!check_metadata(spec->metadata, err))
        return false;
    if (!set_if_false(object, "allow_internet_access", &spec->is_offline, err) ||
        !set_if_false(object, "allowInternetAccess", &spec->is_offline, err))
        return false;
    return read_network(get_member(object, "network"), &spec->ports, err);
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

static bool read_tags(const json_t *given, json_t *tags, struct error *err)
{
    if (given != NULL && !json_is_array(given))
        return error_set(err, ERROR_MALFORMED, "tags must be an array of strings");
    if (json_array_size(given) > MAX_TAGS)
        return error_set(err, ERROR_INVALID, "there may be %d tags at most", MAX_TAGS);
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *tag = document_text(json_array_get(given, i));
        if (tag == NULL)
            return error_set(err, ERROR_MALFORMED, "tags must be an array of strings");
        if (!template_tag_add(tags, tag, err))
            return false;
    }
    return true;
}

bool requests_parse_template(struct span body, const char *member, struct template_request *request,
                             struct error *err)
{
    json_auto_t *object = NULL;
    const char *name;
    if (!parse_body(body, &object, err) ||
        !document_optional_text(object, get_member(object, member) != NULL ? member : "alias",
                                &name, err))
        return false;
    if (name == NULL)
        return error_set(err, ERROR_MALFORMED, "%s is missing", member);
    request->tags = json_array();
    return template_name_parse(name, &request->name, &request->tag, err) &&
           read_tags(get_member(object, "tags"), request->tags, err) &&
           read_size(object, "cpuCount", &request->cpu_count, err) &&
           read_size(object, "memoryMB", &request->memory_mb, err);
}

void template_request_free(struct template_request *request)
{
    free(request->name);
    free(request->tag);
    json_decref(request->tags);
}
