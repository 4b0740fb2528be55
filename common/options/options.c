#include "common/options/options.h"

#include "support/buffer.h"
#include "support/list.h"
#include "support/memory.h"
#include "support/system.h"

#include <ctype.h>
#include <sys/param.h>
#include <sys/prctl.h>

enum {
    MAX_ROWS = 64,
    MAX_WORD_SIZE = 32,
};

char *option_variable(const struct option_row *row)
{
    char *name = text_format("CELLRUN_%s", row->name);
    for (char *at = name; *at != '\0'; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return name;
}

/* Returns the edit distance: how many letters must be added, dropped or changed. */
static size_t distance(const char *known, struct span typed)
{
    size_t costs[MAX_WORD_SIZE + 1];
    size_t size = MIN(typed.size, (size_t)MAX_WORD_SIZE);
    for (size_t j = 0; j <= size; j++)
        costs[j] = j;
    for (; *known != '\0'; known++) {
        size_t diagonal = costs[0]++;
        for (size_t j = 1; j <= size; j++) {
            size_t changed = diagonal + (*known != tolower((unsigned char)typed.data[j - 1]));
            diagonal = costs[j];
            costs[j] = MIN(changed, MIN(costs[j], costs[j - 1]) + 1);
        }
    }
    return costs[size];
}

static bool swaps_two_letters(const char *known, struct span typed)
{
    if (strlen(known) != typed.size)
        return false;
    size_t at = 0;
    while (at < typed.size && known[at] == typed.data[at])
        at++;
    return at + 1 < typed.size && known[at] == typed.data[at + 1] &&
           known[at + 1] == typed.data[at] &&
           memcmp(known + at + 2, typed.data + at + 2, typed.size - at - 2) == 0;
}

bool options_is_near(const char *known, struct span typed)
{
    return distance(known, typed) <= (typed.size > 4 ? 2 : 1) || swaps_two_letters(known, typed) ||
           (typed.size > 2 && strncmp(known, typed.data, typed.size) == 0);
}

/* Returns the option with that name, or NULL. */
static const struct option_row *row_named(const struct option_row *rows, struct span name)
{
    for (const struct option_row *row = rows; row->name != NULL; row++)
        if (span_equals(name, span_of(row->name)))
            return row;
    return NULL;
}

/* Returns the first option whose name starts with `letter`, or NULL. */
static const struct option_row *row_of_letter(const struct option_row *rows, char letter)
{
    for (const struct option_row *row = rows; row->name != NULL; row++)
        if (row->name[0] == letter)
            return row;
    return NULL;
}

/* Returns the option that `name` is most likely a typo of, or NULL. */
static const struct option_row *nearest_row(const struct option_row *rows, struct span name)
{
    const struct option_row *near = NULL;
    for (const struct option_row *row = rows; row->name != NULL; row++)
        if (options_is_near(row->name, name) &&
            (near == NULL || distance(row->name, name) < distance(near->name, name)))
            near = row;
    return near;
}

/*
 * Returns the part before the value, in --name=value or -lvalue. "-language" is taken as a typo of
 * --language, and not as -l with the value "anguage".
 */
static struct span flag_of(const struct option_row *rows, const char *letters, const char *argument)
{
    struct span flag = {argument, strcspn(argument, "=")};
    if (flag.size > 2 && argument[0] == '-' && strchr(letters, argument[1]) != NULL &&
        row_named(rows, (struct span){argument + 1, flag.size - 1}) == NULL)
        flag.size = 2;
    return flag;
}

static bool find_row(const struct option_row *rows, const char *letters, struct span flag,
                     const struct option_row **found, struct error *err)
{
    size_t dashes = strspn(flag.data, "-");
    struct span name = {flag.data + dashes, flag.size - dashes};
    bool is_letter = dashes == 1 && name.size == 1 && strchr(letters, name.data[0]) != NULL;
    *found = NULL;
    if (is_letter)
        *found = row_of_letter(rows, name.data[0]);
    else if (dashes == 2)
        *found = row_named(rows, name);
    if (*found != NULL)
        return true;

    const struct option_row *near = nearest_row(rows, name);
    AUTO(freep)
    char *hint = near != NULL ? text_format(" (did you mean --%s?)", near->name) : text_copy("");
    return error_set(err, ERROR_INVALID, "unknown %s %.*s%s", dashes > 0 ? "option" : "argument",
                     (int)flag.size, flag.data, hint);
}

static bool takes_several(const struct option_row *row)
{
    return row->placeholder != NULL && strstr(row->placeholder, ",...") != NULL;
}

static bool read_arguments(const struct option_row *rows, const char *letters, char **arguments,
                           char *given[MAX_ROWS], struct list *operands, struct error *err)
{
    bool has_only_operands = false;
    for (const char *argument; (argument = *arguments++) != NULL;) {
        if (operands != NULL && (has_only_operands || argument[0] != '-' || argument[1] == '\0')) {
            list_add(operands, text_copy(argument));
            continue;
        }
        if (operands != NULL && strcmp(argument, "--") == 0) {
            has_only_operands = true;
            continue;
        }
        struct span flag = flag_of(rows, letters, argument);
        const struct option_row *row;
        if (!find_row(rows, letters, flag, &row, err))
            return false;

        const char *rest = argument + flag.size;
        const char *value = "true";
        if (rest[0] == '=')
            value = rest + 1;
        else if (rest[0] != '\0')
            value = rest;
        else if (row->placeholder != NULL)
            value = *arguments++;
        if (value == NULL || value[0] == '\0')
            return error_set(err, ERROR_INVALID, "--%s needs a value", row->name);
        AUTO(freep) char *earlier = given[row - rows];
        given[row - rows] = earlier != NULL && takes_several(row)
                                ? text_format("%s,%s", earlier, value)
                                : text_copy(value);
    }
    return true;
}

/* `source` names the flag or the variable that `text` came from, for the error. */
static bool parse_value(const struct option_row *row, const char *source, const char *text,
                        void *field, struct error *err)
{
    if (!row->parse(text, field, err))
        return error_wrap(err, "%s", source);
    return true;
}

/* Fills the field from the command line, or else from the environment, or else with the default. */
static bool apply(const struct option_row *row, const char *given, void *field, struct error *err)
{
    AUTO(freep) char *flag = text_format("--%s", row->name);
    if (given != NULL)
        return parse_value(row, flag, given, field, err);

    /* Trims the value, because .env files often have CRLF or spaces at the ends of lines. */
    AUTO(freep) char *variable = option_variable(row);
    struct span value = span_trim(span_of(system_variable(variable, "")));
    AUTO(freep) char *text = memory_check(strndup(value.data, value.size));
    if (value.size > 0)
        return parse_value(row, variable, text, field, err);
    if (row->fallback != NULL)
        return row->parse(row->fallback, field, err);
    return true;
}

bool options_parse(const struct option_row *rows, char **arguments, void *settings,
                   struct error *err)
{
    return options_parse_all(rows, "", arguments, settings, NULL, err);
}

bool options_parse_all(const struct option_row *rows, const char *letters, char **arguments,
                       void *settings, struct list *operands, struct error *err)
{
    char *given[MAX_ROWS] = {0};
    bool parsed = read_arguments(rows, letters, arguments, given, operands, err);
    for (const struct option_row *row = rows; row->name != NULL; row++) {
        AUTO(freep) char *value = given[row - rows];
        if (parsed)
            parsed = apply(row, value, (char *)settings + row->offset, err);
    }
    return parsed;
}

static void blank(char *text)
{
    if (text != NULL)
        memset(text, 0, strlen(text));
}

/* /proc shows the original strings even after unsetenv, so they are overwritten. */
void options_hide_secret(char **arguments, const char *name)
{
    AUTO(freep) char *flag = text_format("--%s", name);
    for (char **argument = arguments; *argument != NULL; argument++) {
        if (!text_starts_with(*argument, flag))
            continue;
        char *rest = *argument + strlen(flag);
        if (rest[0] == '\0')
            blank(argument[1]);
        else if (rest[0] == '=')
            blank(rest + 1);
    }
    AUTO(freep) char *variable = option_variable(&(struct option_row){.name = name});
    blank(getenv(variable));
    unsetenv(variable);
    prctl(PR_SET_DUMPABLE, 0);
}
