#include "protocol/kernelspec.h"

#include "protocol/document.h"
#include "support/memory.h"

#include <ctype.h>
#include <sys/stat.h>

/*
 * Appends the value of the $NAME or ${NAME} at `at`, and returns the position after that reference.
 * Returns NULL, and appends nothing, if the variable is unset or the closing brace is missing.
 */
static const char *expand_variable(const char *at, struct buffer *out)
{
    bool braced = at[1] == '{';
    const char *name = braced ? at + 2 : at + 1;
    const char *end = name;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    if (braced && *end != '}')
        return NULL;

    AUTO(freep) char *copy = memory_check(strndup(name, (size_t)(end - name)));
    const char *value = getenv(copy);
    if (value == NULL)
        return NULL;
    buffer_add_text(out, value);
    return braced ? end + 1 : end;
}

/*
 * Returns NAME=value, with the variables in `value` expanded and each "$$" turned into "$". A
 * reference to an unset variable stays as it is. The caller frees the result.
 */
static char *make_assignment(const char *name, const char *value)
{
    struct buffer out = {0};
    buffer_printf(&out, "%s=", name);
    while (*value != '\0') {
        const char *after = *value == '$' ? expand_variable(value, &out) : NULL;
        if (after == NULL) {
            buffer_add(&out, value, 1);
            after = value + (strncmp(value, "$$", 2) == 0 ? 2 : 1);
        }
        value = after;
    }
    return buffer_text(&out);
}

static bool read_variables(json_t *variables, struct kernelspec *spec, struct error *err)
{
    if (variables == NULL || json_is_null(variables))
        return true;
    if (!document_check_variables(variables, err))
        return error_wrap(err, "env");

    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value)
        list_add(&spec->variables, make_assignment(name, json_string_value(value)));
    return true;
}

/*
 * Returns the program to run, which the caller frees. For a kernelspec in
 * PREFIX/share/jupyter/kernels/NAME, a bare name such as "python" becomes PREFIX/bin/python if that
 * exists. Packages install such kernelspecs, and mean the program in their own environment.
 */
static char *resolve_program(const char *directory, const char *program)
{
    const char *share = strstr(directory, "/share/jupyter/kernels/");
    bool in_system = text_starts_with(directory, "/usr/share/");
    if (share != NULL && !in_system && strchr(program, '/') == NULL) {
        char *own = text_format("%.*s/bin/%s", (int)(share - directory), directory, program);
        if (access(own, X_OK) == 0)
            return own;
        free(own);
    }
    return text_copy(program);
}

static bool read_argv(const json_t *argv, struct kernelspec *spec, struct error *err)
{
    size_t count = json_array_size(argv);
    for (size_t i = 0; i < count; i++) {
        const char *word = document_text(json_array_get(argv, i));
        if (word != NULL)
            list_add(&spec->argv, i > 0 ? text_copy(word) : resolve_program(spec->directory, word));
    }
    if (count == 0 || spec->argv.count != count)
        return error_set(err, ERROR_MALFORMED, "argv must be a list of one or more strings");
    return true;
}

static bool read_spec(const char *path, struct kernelspec *spec, struct error *err)
{
    json_auto_t *file = NULL;
    if (!document_load(path, &file, err))
        return false;

    const char *language;
    const char *mode;
    if (!read_argv(json_object_get(file, "argv"), spec, err))
        return false;
    if (!read_variables(json_object_get(file, "env"), spec, err))
        return false;
    if (!document_optional_text(file, "language", &language, err))
        return false;
    if (!document_optional_text(file, "interrupt_mode", &mode, err))
        return false;

    spec->language = text_normalize(language != NULL ? language : "");
    AUTO(freep) char *normalized_mode = text_normalize(mode != NULL ? mode : "signal");
    spec->interrupt_by_message = strcmp(normalized_mode, "message") == 0;
    if (!spec->interrupt_by_message && strcmp(normalized_mode, "signal") != 0)
        return error_set(err, ERROR_MALFORMED, "interrupt_mode must be signal or message");
    return true;
}

bool kernelspec_load(const char *directory, struct kernelspec *spec, struct error *err)
{
    *spec = (struct kernelspec){.directory = text_copy(directory)};
    AUTO(freep) char *path = text_format("%s/kernel.json", directory);
    if (!read_spec(path, spec, err)) {
        kernelspec_free(spec);
        err->kind = ERROR_INVALID;
        return error_wrap(err, "kernelspec %s", path);
    }
    return true;
}

/* Creates the missing directories above the file `path`. On failure, leaves `path` truncated. */
static bool make_parents(char *path, struct error *err)
{
    for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) < 0 && errno != EEXIST)
            return error_errno(err, "cannot make %s", path);
        *slash = '/';
    }
    return true;
}

bool kernelspec_save(const struct kernelspec *spec, const char *display_name, const char *directory,
                     struct error *err)
{
    json_auto_t *argv = memory_check(json_array());
    for (size_t i = 0; i < spec->argv.count; i++)
        if (json_array_append_new(argv, json_string(spec->argv.items[i])) < 0)
            return error_set(err, ERROR_INVALID, "%s is not UTF-8", spec->argv.items[i]);
    json_auto_t *file = memory_check(json_pack(
        "{sO ss ss ss}", "argv", argv, "display_name", display_name, "language", spec->language,
        "interrupt_mode", spec->interrupt_by_message ? "message" : "signal"));

    AUTO(freep) char *path = text_format("%s/kernel.json", directory);
    if (!make_parents(path, err))
        return false;
    if (json_dump_file(file, path, JSON_INDENT(2)) != 0)
        return error_errno(err, "cannot write %s", path);
    return true;
}

/* Returns a copy of `word` with its placeholders replaced. The caller frees the copy. */
static char *fill_placeholders(const char *word, const char *file, const struct kernelspec *spec)
{
    const struct {
        const char *name;
        const char *value;
    } placeholders[] = {
        {"{connection_file}", file},
        {"{resource_dir}", spec->directory},
        {"{prefix}", spec->prefix != NULL ? spec->prefix : "{prefix}"},
    };

    struct buffer out = {0};
    while (*word != '\0') {
        struct span piece = {word, 1};
        size_t consumed = 1;
        for (size_t i = 0; i < COUNT_OF(placeholders); i++) {
            if (strncmp(word, placeholders[i].name, strlen(placeholders[i].name)) == 0) {
                piece = span_of(placeholders[i].value);
                consumed = strlen(placeholders[i].name);
            }
        }
        buffer_add(&out, piece.data, piece.size);
        word += consumed;
    }
    return buffer_text(&out);
}

struct list kernelspec_command(const struct kernelspec *spec, const char *connection_file)
{
    struct list command = {0};
    for (size_t i = 0; i < spec->argv.count; i++)
        list_add(&command, fill_placeholders(spec->argv.items[i], connection_file, spec));
    return command;
}

void kernelspec_free(struct kernelspec *spec)
{
    free(spec->directory);
    free(spec->prefix);
    free(spec->language);
    list_free(&spec->argv);
    list_free(&spec->variables);
    *spec = (struct kernelspec){0};
}
