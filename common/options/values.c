/* The parsers of option values, which options.h declares. */
#include "common/http/endpoint.h"
#include "common/options/options.h"
#include "common/process/account.h"
#include "common/process/limits.h"
#include "support/memory.h"
#include "support/system.h"

#include <ctype.h>
#include <limits.h>

static bool parse_number(const char *text, int least, int most, int *field, struct error *err)
{
    AUTO(freep) char *digits = text_normalize(text);
    char *end;
    long number = strtol(digits, &end, 10);
    if (!isdigit((unsigned char)digits[0]) || *end != '\0' || number < least || number > most)
        return error_set(err, ERROR_INVALID, "\"%s\" is not a number from %d to %d", text, least,
                         most);
    *field = (int)number;
    return true;
}

bool option_parse_port(const char *text, void *field, struct error *err)
{
    return parse_number(text, 0, 65535, field, err);
}

bool option_parse_pid(const char *text, void *field, struct error *err)
{
    return parse_number(text, 1, INT_MAX, field, err);
}

bool option_parse_count(const char *text, void *field, struct error *err)
{
    return parse_number(text, 0, 1000000, field, err);
}

bool option_parse_size(const char *text, void *field, struct error *err)
{
    return parse_number(text, 1, 1000000, field, err);
}

bool option_parse_duration(const char *text, void *field, struct error *err)
{
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}, {"min", 60000}, {"h", 3600000}};

    char *end;
    double number = strtod(text, &end);
    AUTO(freep) char *unit = text_normalize(end);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        double ms = number * units[i].ms;
        if (end != text && strcmp(unit, units[i].name) == 0 && ms >= 0 && ms < INT_MAX) {
            *(int *)field = ms > 0 && ms < 1 ? 1 : (int)(ms + 0.5);
            return true;
        }
    }
    return error_set(err, ERROR_INVALID,
                     "\"%s\" is not a time such as 30, 1.5s, 200ms, 10m or 2h, under 24 days",
                     text);
}

bool option_parse_switch(const char *text, void *field, struct error *err)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    AUTO(freep) char *word = text_normalize(text);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcmp(word, words[i]) == 0) {
            *(bool *)field = i % 2 == 1;
            return true;
        }
    }
    return error_set(err, ERROR_INVALID, "\"%s\" is neither true nor false", text);
}

bool option_parse_text(const char *text, void *field, struct error *err)
{
    *(char **)field = text_copy(text);
    return true;
}

bool option_parse_names(const char *text, void *field, struct error *err)
{
    AUTO(freep) char *copy = text_copy(text);
    for (char *rest = copy, *name; (name = strsep(&rest, ", \t\r\n")) != NULL;)
        if (name[0] != '\0')
            list_add(field, text_copy(name));
    return true;
}

bool option_parse_host(const char *text, void *field, struct error *err)
{
    AUTO(freep) char *host = text_normalize(text);
    int size = (int)strlen(host);
    bool bracketed = size > 2 && host[0] == '[' && host[size - 1] == ']'; /* as in a URL */
    *(char **)field = bracketed ? text_format("%.*s", size - 2, host + 1) : text_copy(host);
    return true;
}

bool option_parse_directory(const char *text, void *field, struct error *err)
{
    if (!system_can_enter(text))
        return error_errno(err, "cannot use %s", text);
    *(char **)field = text[0] == '/' ? text_copy(text) : memory_check(realpath(text, NULL));
    return true;
}

/* An assistant's settings reach us with no shell in between, so ~ is expanded here. */
bool option_parse_directories(const char *text, void *field, struct error *err)
{
    AUTO(freep) char *copy = text_copy(text);
    for (char *rest = copy, *item; (item = strsep(&rest, ",")) != NULL;) {
        struct span trimmed = span_trim(span_of(item));
        if (trimmed.size == 0)
            continue;
        AUTO(freep) char *given = memory_check(strndup(trimmed.data, trimmed.size));
        AUTO(freep) char *path = system_expand_path(given, ".");
        if (!system_can_enter(path))
            return error_errno(err, "cannot use %s", given);
        list_add(field, memory_check(realpath(path, NULL)));
    }
    return true;
}

/* Does not resolve links: a venv's python is a link, and finds its venv by the link's own path. */
bool option_parse_program(const char *text, void *field, struct error *err)
{
    char *path = system_find_program(text);
    if (path == NULL)
        return error_set(err, ERROR_INVALID, "%s is not a program that can be run", text);
    *(char **)field = path;
    return true;
}

/* The error does not quote the token, which is a secret. */
static bool take_token(struct span text, char **field, struct error *err)
{
    struct span token = span_trim(span_without_bom(text));
    size_t printable = 0;
    while (printable < token.size && isgraph((unsigned char)token.data[printable]))
        printable++;
    if (token.size == 0 || printable < token.size)
        return error_set(err, ERROR_INVALID, "a token is one word of printable ASCII");
    *field = memory_check(strndup(token.data, token.size));
    return true;
}

bool option_parse_token(const char *text, void *field, struct error *err)
{
    return take_token(span_of(text), field, err);
}

bool option_parse_token_file(const char *text, void *field, struct error *err)
{
    AUTO(buffer_free) struct buffer content = {0};
    if (!system_read_file(text, SMALL_FILE_SIZE, &content))
        return error_errno(err, "cannot read %s", text);
    return take_token(buffer_span(&content), field, err);
}

bool option_parse_url(const char *text, void *field, struct error *err)
{
    return endpoint_parse(text, field, err);
}

/* Normalizes each origin to what a browser sends: no path, and no port if that is the default. */
bool option_parse_origins(const char *text, void *field, struct error *err)
{
    AUTO(list_free) struct list given = {0};
    if (!option_parse_names(text, &given, err))
        return false;
    for (size_t i = 0; i < given.count; i++) {
        char *origin = text_normalize(given.items[i]);
        list_add(field, origin);
        char *host = strstr(origin, "://");
        if (host == NULL && strcmp(origin, "*") != 0 && strcmp(origin, "null") != 0)
            return error_set(err, ERROR_INVALID, "%s needs its scheme, as in https://%s", origin,
                             origin);
        if (host == NULL)
            continue;
        host += strlen("://");
        *strchrnul(host, '/') = '\0';
        char *port = strrchr(host, ':');
        if (port != NULL && strcmp(port, text_starts_with(origin, "https:") ? ":443" : ":80") == 0)
            *port = '\0';
    }
    return true;
}

bool option_parse_user(const char *text, void *field, struct error *err)
{
    return account_find(text, field, err);
}

bool option_parse_cpus(const char *text, void *field, struct error *err)
{
    char *end;
    double cpus = strtod(text, &end);
    if (end == text || *end != '\0' || !limits_cpus_are_valid(cpus))
        return error_set(err, ERROR_INVALID, "\"%s\" is not " LIMITS_CPUS_RANGE, text);
    *(double *)field = cpus;
    return true;
}

bool option_parse_log_format(const char *text, void *field, struct error *err)
{
    AUTO(freep) char *format = text_normalize(text);
    if (strcmp(format, "json") != 0 && strcmp(format, "text") != 0)
        return error_set(err, ERROR_INVALID, "\"%s\" is neither text nor json", text);
    *(bool *)field = strcmp(format, "json") == 0;
    return true;
}

bool option_parse_path(const char *text, void *field, struct error *err)
{
    AUTO(freep) char *cwd = getcwd(NULL, 0);
    if (cwd == NULL && text[0] != '/')
        return error_errno(err, "cannot find the current directory");
    *(char **)field = system_expand_path(text, cwd);
    return true;
}
