#include "gateway/api/members.h"

#include "common/process/limits.h"
#include "protocol/document.h"

bool members_parse_body(struct span body, json_t **object, struct error *err)
{
    if (span_trim(body).size == 0)
        body = span_of("{}");
    if (!document_parse(body, object, err))
        return error_wrap(err, "the body");
    return true;
}

json_t *members_get(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

bool members_is_empty(const json_t *value)
{
    if (json_is_array(value))
        return json_array_size(value) == 0;
    if (json_is_object(value))
        return json_object_size(value) == 0;
    return value == NULL || json_is_null(value);
}

bool members_read_flag(const json_t *object, const char *name, bool *flag, struct error *err)
{
    const json_t *value = members_get(object, name);
    if (value != NULL && !json_is_boolean(value))
        return error_set(err, ERROR_MALFORMED, "%s must be true or false", name);
    if (value != NULL)
        *flag = json_is_true(value);
    return true;
}

bool members_set_if_false(const json_t *object, const char *name, bool *flag, struct error *err)
{
    bool value = true;
    if (!members_read_flag(object, name, &value, err))
        return false;
    *flag |= !value;
    return true;
}

bool members_read_number(const json_t *object, const char *name, long least, long most,
                         long *number, struct error *err)
{
    const json_t *value = members_get(object, name);
    if (value == NULL)
        return true;
    double given = json_number_value(value);
    if (!json_is_number(value) || given < (double)least || given > (double)most)
        return error_set(err, ERROR_MALFORMED, "%s must be a number from %ld to %ld", name, least,
                         most);
    *number = (long)given;
    if ((double)*number < given)
        (*number)++;
    return true;
}

bool members_read_size(const json_t *object, const char *name, int *size, struct error *err)
{
    const json_t *value = members_get(object, name);
    double number = json_number_value(value);
    if (value != NULL && (!json_is_number(value) || number < 0))
        return error_set(err, ERROR_MALFORMED, "%s must be a number, and not negative", name);
    *size = number < LIMITS_MAX_COUNT ? (int)(number + 0.999) : LIMITS_MAX_COUNT;
    return true;
}

bool members_check_metadata(json_t *metadata, struct error *err)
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
