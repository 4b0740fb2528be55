#include "gateway/api/requests.h"

#include "protocol/document.h"
#include "support/memory.h"

enum {
    DEFAULT_TIMEOUT_S = 300,
    MAX_BODY_SIZE = 1024 * 1024, /* a sandbox keeps its order for life */
};

static bool parse(struct span body, json_t **object, struct error *err)
{
    if (body.size > MAX_BODY_SIZE)
        return error_set(err, ERROR_TOO_LARGE, "the body is over 1 MiB");
    return document_parse(span_trim(body).size > 0 ? body : span_of("{}"), object, err) ||
           error_wrap(err, "the body");
}

/* NULL for null too. */
static json_t *member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

static bool is_empty(const json_t *value)
{
    return value == NULL || json_is_null(value) ||
           ((json_is_array(value) || json_is_object(value)) &&
            json_array_size(value) + json_object_size(value) == 0);
}

static bool take_timeout(const json_t *object, bool is_required, long *seconds, struct error *err)
{
    const json_t *value = member(object, "timeout");
    double number = value != NULL ? json_number_value(value) : DEFAULT_TIMEOUT_S;
    if ((value != NULL ? !json_is_number(value) : is_required) || number < 0 || number > INT32_MAX)
        return error_set(err, ERROR_MALFORMED, "timeout must be a number of seconds from 0 to %d",
                         INT32_MAX);
    *seconds = (long)number + ((double)(long)number < number);
    return true;
}

static bool check_metadata(json_t *metadata, struct error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value)
        if (!json_is_string(value))
            return error_set(err, ERROR_MALFORMED, "metadata: the value of %s must be a string",
                             key);
    return metadata == NULL || json_is_object(metadata) ||
           error_set(err, ERROR_MALFORMED, "metadata must be an object of strings");
}

/* To ignore a rule would leave open what its author believes to be closed. */
static bool take_network(const json_t *object, bool *is_offline, struct error *err)
{
    static const char *const spellings[] = {"allow_internet_access", "allowInternetAccess"};
    *is_offline = false;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const json_t *allowed = member(object, spellings[i]);
        if (allowed != NULL && !json_is_boolean(allowed))
            return error_set(err, ERROR_MALFORMED, "%s must be true or false", spellings[i]);
        *is_offline |= json_is_false(allowed);
    }

    json_t *rules = member(object, "network");
    const char *name;
    json_t *rule;
    json_object_foreach(rules, name, rule)
        if (strcmp(name, "allowPublicTraffic") != 0 && !is_empty(rule))
            return error_set(err, ERROR_INVALID,
                             "network.%s is not offered; there are allow_internet_access, and a "
                             "template's allowed_networks",
                             name);
    return rules == NULL || json_is_object(rules) ||
           error_set(err, ERROR_MALFORMED, "network must be an object");
}

bool order_read(struct span body, const struct blueprints *blueprints, struct order *order,
                struct error *err)
{
    json_auto_t *object = NULL;
    const char *name;
    if (!parse(body, &object, err) || !document_optional_text(object, "templateID", &name, err))
        return false;
    order->template_name = text_normalize(name != NULL ? name : "base");
    order->metadata = json_incref(member(object, "metadata"));
    order->variables = json_incref(member(object, "envVars"));
    if (order->variables != NULL && !document_check_variables(order->variables, err))
        return error_wrap(err, "envVars");
    if (!is_empty(member(object, "volumeMounts")))
        return error_set(err, ERROR_UNSUPPORTED, "this gateway does not offer volumes");
    return take_timeout(object, false, &order->timeout_s, err) &&
           check_metadata(order->metadata, err) && take_network(object, &order->is_offline, err) &&
           blueprints_find(blueprints, order->template_name, &order->blueprint, err);
}

bool order_read_timeout(struct span body, bool is_required, long *seconds, struct error *err)
{
    json_auto_t *object = NULL;
    return parse(body, &object, err) && take_timeout(object, is_required, seconds, err);
}
