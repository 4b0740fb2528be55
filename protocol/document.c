#include "protocol/document.h"

#include "support/memory.h"

#include <fcntl.h>

enum {
    MAX_FILE_SIZE = 1024 * 1024
};

bool document_parse(struct span text, json_t **object, struct error *err)
{
    text = span_without_bom(text);

    /* Decode integers as reals, so that a huge integer in a member that we ignore is no error. */
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;
    json_error_t why;
    json_auto_t *value = json_loadb(text.data, text.size, flags, &why);
    if (value == NULL)
        return error_set(err, ERROR_MALFORMED, "not valid JSON in UTF-8: %s (line %d, column %d)",
                         why.text, why.line, why.column);
    if (!json_is_object(value))
        return error_set(err, ERROR_MALFORMED, "not a JSON object");

    *object = json_incref(value);
    return true;
}

bool document_load(const char *path, json_t **object, struct error *err)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_errno(err, "cannot be read");
    AUTO(buffer_free) struct buffer text = {0};
    ssize_t size = read(fd, buffer_reserve(&text, MAX_FILE_SIZE), MAX_FILE_SIZE);
    if (size < 0)
        return error_errno(err, "cannot be read");
    if (size == MAX_FILE_SIZE)
        return error_set(err, ERROR_MALFORMED, "must be smaller than 1 MiB");

    text.size = (size_t)size;
    return document_parse(buffer_span(&text), object, err);
}

const char *document_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text != NULL && strlen(text) == json_string_length(value) ? text : NULL;
}

bool document_optional_text(const json_t *object, const char *name, const char **text,
                            struct error *err)
{
    const json_t *value = json_object_get(object, name);
    if (value != NULL && !json_is_null(value) && document_text(value) == NULL)
        return error_set(err, ERROR_MALFORMED, "%s must be a string%s", name,
                         json_is_string(value) ? " without NUL" : "");

    *text = json_string_length(value) > 0 ? json_string_value(value) : NULL;
    return true;
}

bool document_check_variables(json_t *variables, struct error *err)
{
    if (!json_is_object(variables))
        return error_set(err, ERROR_MALFORMED, "must be an object of strings");

    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value) {
        if (name[0] == '\0')
            return error_set(err, ERROR_MALFORMED, "a name is empty");
        if (strchr(name, '=') != NULL)
            return error_set(err, ERROR_MALFORMED, "the name that starts with \"%.*s\" holds '='",
                             (int)strcspn(name, "=") + 1, name);
        if (document_text(value) == NULL)
            return error_set(err, ERROR_MALFORMED, "the value of %s must be a string%s", name,
                             json_is_string(value) ? " without NUL" : "");
    }
    return true;
}

void document_list_variables(json_t *variables, struct list *list)
{
    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value)
        list_add(list, text_format("%s=%s", name, json_string_value(value)));
}
