#include "gateway/templates/config_file.h"

#include "support/memory.h"

enum {
    MAX_TOML_DEPTH = 8
};

static char *copy_trimmed(const char *text, size_t size)
{
    struct span trimmed = span_trim((struct span){text, size});
    return memory_check(strndup(trimmed.data, trimmed.size));
}

/* Returns the object at `key`, after making it if there is none. `parent` owns the object. */
static json_t *ensure_object(json_t *parent, const char *key)
{
    if (!json_is_object(json_object_get(parent, key)))
        json_object_set_new_nocheck(parent, key, json_object());
    return json_object_get(parent, key);
}

/* Appends `item` to the array at `key`, after making that if there is none. Takes the reference. */
static void append_at(json_t *parent, const char *key, json_t *item)
{
    if (!json_is_array(json_object_get(parent, key)))
        json_object_set_new_nocheck(parent, key, json_array());
    json_array_append_new(json_object_get(parent, key), item);
}

/* Appends a value as JSON, whose strings and booleans also suit npm and TOML. */
static void write_json(const json_t *value, struct buffer *text)
{
    AUTO(freep) char *json = json_dumps(value, JSON_ENCODE_ANY);
    buffer_add_text(text, json != NULL ? json : "\"\""); /* NULL for a string that is not UTF-8 */
}

/* pip. */

/* Returns a key as pip understands it: "Index_URL" is "index-url". The caller frees it. */
static char *read_pip_key(const char *line, size_t size)
{
    AUTO(freep) char *given = copy_trimmed(line, size);
    char *key = text_normalize(given + strspn(given, "-"));
    for (char *at = key; (at = strchr(at, '_')) != NULL;)
        *at = '-';
    return key;
}

json_t *config_file_read_pip(const char *text)
{
    json_t *config = json_object();
    json_t *section = NULL;
    json_t *value = NULL; /* the last one, which lines that are indented further continue */
    size_t key_indent = 0;
    AUTO(freep) char *copy = text_copy(text);
    for (char *rest = copy, *raw; (raw = strsep(&rest, "\n")) != NULL;) {
        size_t indent = strspn(raw, " \t");
        AUTO(freep) char *line = copy_trimmed(raw, strlen(raw));
        size_t key_size = strcspn(line, "=:");
        if (line[0] == '\0' || line[0] == '#' || line[0] == ';')
            continue;
        if (value != NULL && indent > key_indent) {
            AUTO(freep) char *joined = text_format("%s %s", json_string_value(value), line);
            json_string_set_nocheck(value, joined + strspn(joined, " "));
        } else if (line[0] == '[') {
            line[strcspn(line, "]")] = '\0';
            section = ensure_object(config, line + 1);
            value = NULL;
        } else if (section != NULL && line[key_size] != '\0') {
            AUTO(freep) char *key = read_pip_key(line, key_size);
            const char *given = line + key_size + 1;
            value = json_string_nocheck(given + strspn(given, " \t"));
            json_object_set_new_nocheck(section, key, value);
            key_indent = indent;
        }
    }
    return config;
}

void config_file_write_pip(json_t *config, struct buffer *text)
{
    const char *name;
    json_t *section;
    json_object_foreach(config, name, section) {
        buffer_printf(text, "[%s]\n", name);
        const char *key;
        json_t *value;
        json_object_foreach(section, key, value)
            buffer_printf(text, "%s = %s\n", key, json_string_value(value));
    }
}

/* npm. */

/* Reads a key or a value, which is either quoted or ends where a comment starts. */
static json_t *read_npm_text(const char *text)
{
    text += strspn(text, " \t");
    json_auto_t *quoted = json_loads(text, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
    if (json_is_string(quoted))
        return json_incref(quoted);
    bool has_single_quotes = text[0] == '\'';
    if (has_single_quotes)
        text++;
    AUTO(freep) char *plain = copy_trimmed(text, strcspn(text, has_single_quotes ? "'" : ";#"));
    return json_string_nocheck(plain);
}

json_t *config_file_read_npm(const char *text)
{
    json_t *config = json_object();
    AUTO(freep) char *copy = text_copy(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) != NULL && line[0] != '[';) {
        json_auto_t *name = read_npm_text(strsep(&line, "="));
        const char *key = json_string_value(name);
        if (line == NULL || key[0] == '\0')
            continue;
        if (strstr(key, "[]") != NULL)
            append_at(config, key, read_npm_text(line));
        else
            json_object_set_new_nocheck(config, key, read_npm_text(line));
    }
    return config;
}

void config_file_write_npm(json_t *config, struct buffer *text)
{
    const char *key;
    json_t *value;
    json_object_foreach(config, key, value) {
        size_t count = json_is_array(value) ? json_array_size(value) : 1;
        for (size_t i = 0; i < count; i++) {
            buffer_printf(text, "%s=", key);
            write_json(json_is_array(value) ? json_array_get(value, i) : value, text);
            buffer_add_text(text, "\n");
        }
    }
}

/* TOML. Each function that reads moves *at past what it has read. */

/* Skips white space, comments, and the commas between items. */
static void skip_toml_space(const char **at)
{
    *at += strspn(*at, " \t\r\n,");
    while (**at == '#') {
        *at += strcspn(*at, "\n");
        *at += strspn(*at, " \t\r\n,");
    }
}

/* Reads a string in any of TOML's four kinds of quotes. Returns null if the string is invalid. */
static json_t *read_toml_string(const char **at)
{
    char quote = **at;
    size_t quote_count = (*at)[1] == quote && (*at)[2] == quote ? 3 : 1;
    const char *start = *at + quote_count;
    const char *end = start;
    while (*end != '\0' && strncmp(end, *at, quote_count) != 0)
        end += quote == '"' && end[0] == '\\' && end[1] != '\0' ? 2 : 1;
    *at = *end != '\0' ? end + quote_count : end;

    AUTO(freep) char *contents = copy_trimmed(start, (size_t)(end - start));
    AUTO(freep) char *json = text_format("\"%s\"", contents);
    json_t *string = quote == '"' ? json_loads(json, JSON_DECODE_ANY, NULL) : json_string(contents);
    return string != NULL ? string : json_null();
}

/* Reads a key such as pip.index-url, and returns its last part. Moves *table to that part's. */
static char *read_toml_key(const char **at, json_t **table)
{
    while (true) {
        *at += strspn(*at, " \t\"'");
        size_t size = strcspn(*at, " \t\"'.=]\n");
        AUTO(freep) char *part = copy_trimmed(*at, size);
        *at += size + strspn(*at + size, " \t\"'");
        if (**at != '.')
            return text_copy(part);
        (*at)++;
        *table = ensure_object(*table, part);
    }
}

static json_t *read_toml_value(const char **at, int depth);

/* Reads `key = value` into `table`. Skips the rest of the line if that is something else. */
// NOLINTNEXTLINE(misc-no-recursion): MAX_TOML_DEPTH limits it
static void read_toml_pair(const char **at, json_t *table, int depth)
{
    AUTO(freep) char *key = read_toml_key(at, &table);
    if (**at != '=') {
        *at += strcspn(*at, "\n");
        return;
    }
    *at += 1 + strspn(*at + 1, " \t");
    json_object_set_new_nocheck(table, key, read_toml_value(at, depth));
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_TOML_DEPTH limits it
static json_t *read_toml_value(const char **at, int depth)
{
    const char *start = *at;
    if (*start == '"' || *start == '\'')
        return read_toml_string(at);
    if (*start == '\0')
        return json_null();
    (*at)++;
    if ((*start != '[' && *start != '{') || depth == MAX_TOML_DEPTH) {
        *at += strcspn(*at, ",]}#\n");
        if (text_starts_with(start, "true"))
            return json_true();
        return text_starts_with(start, "false") ? json_false() : json_null();
    }

    json_t *value = *start == '[' ? json_array() : json_object();
    for (skip_toml_space(at); strchr("]}", **at) == NULL; skip_toml_space(at)) {
        if (json_is_array(value))
            json_array_append_new(value, read_toml_value(at, depth + 1));
        else
            read_toml_pair(at, value, depth + 1);
    }
    if (**at != '\0')
        (*at)++;
    return value;
}

/* Reads [name] or [[name]], and returns the table that the following pairs belong to. */
static json_t *read_toml_header(const char **at, json_t *config)
{
    size_t bracket_count = strspn(*at, "[");
    *at += bracket_count;
    AUTO(freep) char *key = read_toml_key(at, &config);
    *at += strcspn(*at, "\n");
    if (bracket_count == 1)
        return ensure_object(config, key);
    json_t *table = json_object();
    append_at(config, key, table);
    return table;
}

json_t *config_file_read_toml(const char *text)
{
    json_t *config = json_object();
    json_t *table = config;
    for (skip_toml_space(&text); *text != '\0'; skip_toml_space(&text)) {
        if (*text == '[')
            table = read_toml_header(&text, config);
        else
            read_toml_pair(&text, table, 0);
    }
    return config;
}

/* Appends a value on one line. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the value
static void write_toml_value(json_t *value, struct buffer *text)
{
    const char *separator = "";
    if (json_is_array(value)) {
        buffer_add_text(text, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            buffer_add_text(text, i > 0 ? ", " : "");
            write_toml_value(json_array_get(value, i), text);
        }
        buffer_add_text(text, "]");
    } else if (json_is_object(value)) {
        buffer_add_text(text, "{");
        const char *key;
        json_t *member;
        json_object_foreach(value, key, member) {
            buffer_printf(text, "%s%s = ", separator, key);
            write_toml_value(member, text);
            separator = ", ";
        }
        buffer_add_text(text, "}");
    } else {
        write_json(value, text);
    }
}

void config_file_write_toml(json_t *config, struct buffer *text)
{
    const char *key;
    json_t *value;
    json_object_foreach(config, key, value) {
        buffer_printf(text, "%s = ", key);
        write_toml_value(value, text);
        buffer_add_text(text, "\n");
    }
}
