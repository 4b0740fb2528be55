#include "server/cli/options.h"

#include "support/buffer.h"
#include "support/list.h"
#include "support/memory.h"
#include "support/system.h"

#include <ctype.h>
#include <limits.h>

enum {
    MAX_ROWS = 64
};

static char *variable_name(const struct option_row *row)
{
    char *name = text_format("CELLRUN_%s", row->name);
    for (char *at = name; *at != '\0'; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return name;
}

static const struct option_row *find_row(const struct option_row *rows, struct span flag)
{
    for (const struct option_row *row = rows; row->name != NULL; row++) {
        AUTO(freep) char *spelling = text_format("--%s", row->name);
        if (span_equals(flag, span_of(spelling)))
            return row;
    }
    return NULL;
}

static bool takes_several(const struct option_row *row)
{
    return row->placeholder != NULL && strstr(row->placeholder, ",...") != NULL;
}

static bool read_arguments(const struct option_row *rows, char **arguments, char *given[MAX_ROWS],
                           struct error *err)
{
    for (const char *argument; (argument = *arguments++) != NULL;) {
        struct span flag = {argument, strcspn(argument, "=")};
        const struct option_row *row = find_row(rows, flag);
        if (row == NULL)
            return error_set(err, ERROR_INVALID, "unknown %s %.*s",
                             argument[0] == '-' ? "option" : "argument", (int)flag.size, argument);

        const char *value = argument[flag.size] == '=' ? argument + flag.size + 1
                            : row->placeholder != NULL ? *arguments++
                                                       : "true";
        if (value == NULL || value[0] == '\0')
            return error_set(err, ERROR_INVALID, "--%s needs a value", row->name);
        AUTO(freep) char *earlier = given[row - rows];
        given[row - rows] = earlier != NULL && takes_several(row)
                                ? text_format("%s,%s", earlier, value)
                                : text_copy(value);
    }
    return true;
}

static bool apply(const struct option_row *row, const char *given, void *field, struct error *err)
{
    if (given != NULL)
        return row->parse(given, field, err) || error_wrap(err, "--%s", row->name);

    /* Files of variables come with CRLF, and with spaces after the value. */
    AUTO(freep) char *variable = variable_name(row);
    struct span value = span_trim(span_of(system_variable(variable, "")));
    AUTO(freep) char *text = memory_check(strndup(value.data, value.size));
    if (value.size > 0)
        return row->parse(text, field, err) || error_wrap(err, "%s", variable);
    return row->fallback == NULL || row->parse(row->fallback, field, err);
}

bool options_parse(const struct option_row *rows, char **arguments, void *settings,
                   struct error *err)
{
    char *given[MAX_ROWS] = {0};
    bool parsed = read_arguments(rows, arguments, given, err);
    for (const struct option_row *row = rows; row->name != NULL; row++) {
        AUTO(freep) char *value = given[row - rows];
        parsed = parsed && apply(row, value, (char *)settings + row->offset, err);
    }
    return parsed;
}

void options_print_help(const struct option_row *rows, FILE *out)
{
    for (const struct option_row *row = rows; row->name != NULL; row++) {
        AUTO(freep)
        char *flag = text_format("--%s %s", row->name, row->placeholder ? row->placeholder : "");
        AUTO(freep) char *variable = variable_name(row);
        fprintf(out, "  %-28s%s\n      %s", flag, variable, row->help);
        if (row->fallback != NULL)
            fprintf(out, " Default: %s.", row->fallback);
        fputc('\n', out);
    }
}

static bool parse_number(const char *text, int least, int most, int *field, struct error *err)
{
    AUTO(freep) char *digits = text_fold(text);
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
    AUTO(freep) char *unit = text_fold(end);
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
    AUTO(freep) char *word = text_fold(text);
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
    AUTO(freep) char *host = text_fold(text);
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

/* Links are not resolved: a venv's python is a link, and is known by its own path. */
bool option_parse_program(const char *text, void *field, struct error *err)
{
    char *path = *(char **)field = system_find_program(text);
    return path != NULL ||
           error_set(err, ERROR_INVALID, "%s is not a program that can be run", text);
}
