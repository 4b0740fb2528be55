/* cellrun exec: runs one cell on a server. Ctrl-C ends this process, which interrupts the cell. */
#include "cli/command.h"
#include "cli/remote.h"
#include "cli/transcript.h"
#include "protocol/e2b/events_url.h"
#include "support/memory.h"
#include "support/system.h"

#include <errno.h>

enum {
    MAX_CODE_SIZE = 256 * 1024 * 1024
};

struct settings {
    char *code;
    char *language;
    char *context;
    int timeout_ms;
    bool is_detached;
    struct transcript transcript;
    struct remote remote;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option_row options[] = {
    {"code", "CODE", NULL, "Also -c. Run this, and not a file.", option_parse_text, FIELD(code)},
    {"language", "LANGUAGE", NULL,
     "Also -l. Run in this language's default context. Default: by the extension or #! line, "
     "or else python.",
     option_parse_text, FIELD(language)},
    {"context", "ID", NULL, "Use this context.", option_parse_text, FIELD(context)},
    {"timeout", "TIME", NULL, "End the cell after this long.", option_parse_duration,
     FIELD(timeout_ms)},
    {"detach", NULL, NULL, "Print the execution's id, for cellrun attach, and do not wait.",
     option_parse_switch, FIELD(is_detached)},
    TRANSCRIPT_OPTIONS(struct settings),
    REMOTE_OPTIONS(struct settings),
    {0},
};

static void settings_free(struct settings *settings)
{
    free(settings->code);
    free(settings->language);
    free(settings->context);
    transcript_free(&settings->transcript);
    remote_free(&settings->remote);
}

static const struct known_language {
    const char *name;
    const char *extensions[5];
    const char *programs[3]; /* on a #! line */
} known_languages[] = {
    {"python", {".py"}, {"python"}},
    {"javascript", {".js", ".mjs", ".cjs"}, {"node"}},
    {"typescript", {".ts", ".mts", ".cts"}, {"tsx", "ts-node"}},
    {"bash", {".sh", ".bash"}, {"bash", "sh"}},
    {"r", {".r"}, {"Rscript"}},
    {"java", {".java", ".jsh"}, {"java", "jshell"}},
};

static bool has_word(const char *const *words, const char *word)
{
    while (*words != NULL && strcasecmp(*words, word) != 0)
        words++;
    return *words != NULL;
}

/* Returns the language that the file's extension or its #! line names, or NULL. */
static const char *language_of_file(const char *path, const char *code)
{
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension != NULL && i < COUNT_OF(known_languages); i++)
        if (has_word(known_languages[i].extensions, extension))
            return known_languages[i].name;
    if (!text_starts_with(code, "#!"))
        return NULL;

    AUTO(freep) char *line = memory_check(strndup(code, strcspn(code, "\r\n")));
    for (char *rest = line, *word; (word = strsep(&rest, "! \t/")) != NULL;)
        for (size_t i = 0; i < COUNT_OF(known_languages); i++)
            if (has_word(known_languages[i].programs, word))
                return known_languages[i].name;
    return NULL;
}

static bool add_file(json_t *body, const char *path, struct error *err)
{
    AUTO(buffer_free) struct buffer content = {0};
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "stdin" : path;
    bool is_read = is_stdin ? system_read(STDIN_FILENO, MAX_CODE_SIZE, &content)
                            : system_read_file(path, MAX_CODE_SIZE, &content);
    bool looks_like_code = strpbrk(path, "(=") != NULL;
    if (!is_read && errno == ENOENT && looks_like_code)
        return error_set(err, ERROR_INVALID, "no file %s; give code with -c", name);
    if (!is_read)
        return error_errno(err, "cannot read %s", name);

    struct span code = span_without_bom(buffer_span(&content));
    if (json_object_set_new(body, "code", json_stringn(code.data, code.size)) != 0)
        return error_set(err, ERROR_INVALID, "%s is not UTF-8; save it as that", name);
    return true;
}

static bool make_body(const struct settings *settings, const char *path, json_t *body,
                      struct error *err)
{
    bool has_code = settings->code != NULL ? remote_add_text(body, "code", settings->code, err)
                                           : add_file(body, path, err);
    if (!has_code)
        return false;
    const char *language = settings->language;
    if (language == NULL && settings->context == NULL)
        language = language_of_file(path, json_string_value(json_object_get(body, "code")));
    if (settings->timeout_ms > 0)
        json_object_set_new(body, "timeout_ms", json_integer(settings->timeout_ms));
    if (!remote_add_text(body, "language", language, err))
        return false;
    return remote_add_text(body, "context_id", settings->context, err);
}

static void print_execution_id(void *has_id, const struct http_head *head)
{
    const char *id = http_headers_find(&head->headers, EXECUTION_ID_HEADER);
    *(bool *)has_id = id != NULL && puts(id) >= 0 && fflush(stdout) == 0;
}

static bool start_detached(struct remote *remote, json_t *body, struct error *err)
{
    json_object_set_new(body, "detach", json_true());
    const struct remote_request request = {
        .method = HTTP_METHOD_POST, .path = "/execute", .body = body};
    bool has_id = false;
    if (!remote_call_for_head(remote, request, print_execution_id, &has_id, err))
        return false;
    if (!has_id)
        return error_set(err, ERROR_INVALID,
                         "got no execution id to print; is that an older cellrun?");
    return true;
}

static int run(char **arguments)
{
    AUTO(settings_free) struct settings settings = {0};
    AUTO(list_free) struct list files = {0};
    struct error err;
    if (!options_parse_all(options, "cl", arguments, &settings, &files, &err))
        return command_usage_error(&exec_command, err.text);
    size_t sources = files.count + (settings.code != NULL);
    if (sources > 1 || (sources == 0 && isatty(STDIN_FILENO)))
        return command_usage_error(&exec_command, "give one of FILE, -c CODE and -");

    json_auto_t *body = memory_check(json_object());
    if (!make_body(&settings, files.count > 0 ? files.items[0] : "-", body, &err))
        return command_failed(&err);
    if (settings.is_detached)
        return start_detached(&settings.remote, body, &err) ? EXIT_SUCCESS : command_failed(&err);
    const struct remote_request request = {
        .method = HTTP_METHOD_POST, .path = "/execute", .body = body};
    if (!remote_call(&settings.remote, request, transcript_add, &settings.transcript, &err))
        return command_failed(&err);
    if (!transcript_check_complete(&settings.transcript, &err))
        return command_failed(&err);
    return settings.transcript.status;
}

const struct command exec_command = {
    .name = "exec",
    .operands = "[FILE | -c CODE | -]",
    .summary = "run code on a server. Streams its output, and saves its images.",
    .options = options,
    .run = run,
};
