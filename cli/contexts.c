/* cellrun contexts: lists and manages a server's contexts. */
#include "cli/command.h"
#include "cli/remote.h"
#include "protocol/scan.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/url.h"

struct settings {
    char *language;
    char *cwd;
    bool as_json;
    struct remote remote;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option_row options[] = {
    {"language", "LANGUAGE", NULL, "Also -l. For create. Default: python.", option_parse_text,
     FIELD(language)},
    {"cwd", "DIRECTORY", NULL, "For create: a directory of the server's.", option_parse_text,
     FIELD(cwd)},
    {"json", NULL, NULL, "Print the server's answer as it is.", option_parse_switch,
     FIELD(as_json)},
    REMOTE_OPTIONS(struct settings),
    {0},
};

static void settings_free(struct settings *settings)
{
    free(settings->language);
    free(settings->cwd);
    remote_free(&settings->remote);
}

static void print_member(struct span object, const char *name, int width, const char *after)
{
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(scan_member(object, name), &text);
    printf("%-*s%s", width, buffer_text(&text), after);
}

static void print_table(void *arg, struct span contexts)
{
    struct scan_cursor cursor = scan_items(contexts);
    for (struct span context; scan_next_item(&cursor, &context);) {
        print_member(context, "id", 0, "  ");
        print_member(context, "language", 10, "  ");
        print_member(context, "cwd", 0, "\n");
    }
}

static void print_id(void *arg, struct span context)
{
    print_member(context, "id", 0, "\n");
}

static void print_nothing(void *arg, struct span answer)
{
}

static void warn_of_skipped(void *arg, struct span answer)
{
    struct scan_cursor cursor = scan_items(scan_member(answer, "skipped"));
    for (struct span item; scan_next_item(&cursor, &item);) {
        AUTO(buffer_free) struct buffer text = {0};
        scan_decode(scan_member(item, "name"), &text);
        buffer_add_text(&text, ": ");
        scan_decode(scan_member(item, "reason"), &text);
        log_line("left out %s", buffer_text(&text));
    }
}

static void print_restored(void *arg, struct span context)
{
    print_id(arg, context);
    warn_of_skipped(arg, context);
}

static void print_json(void *arg, struct span answer)
{
    printf("%.*s\n", (int)answer.size, answer.data);
}

static const struct action {
    const char *name;
    enum http_method method;
    const char *after_id; /* the path after the id; NULL if the action takes no id */
    void (*print)(void *arg, struct span answer);
    const char *path_member; /* the body's member for the operand PATH, or NULL */
} actions[] = {
    {"list", HTTP_METHOD_GET, NULL, print_table, NULL},
    {"create", HTTP_METHOD_POST, NULL, print_id, NULL},
    {"fork", HTTP_METHOD_POST, "/fork", print_id, NULL},
    {"save", HTTP_METHOD_POST, "/save", warn_of_skipped, "path"},
    {"restore", HTTP_METHOD_POST, NULL, print_restored, "restore"},
    {"restart", HTTP_METHOD_POST, "/restart", print_nothing, NULL},
    {"interrupt", HTTP_METHOD_POST, "/interrupt", print_nothing, NULL},
    {"delete", HTTP_METHOD_DELETE, "", print_nothing, NULL},
};

static const struct action *find_action(const struct list *words)
{
    if (words->count == 0)
        return &actions[0];
    for (size_t i = 1; i < words->count; i++)
        if (words->items[i][0] == '\0')
            return NULL;
    for (const struct action *action = actions; action < actions + COUNT_OF(actions); action++) {
        size_t operand_count =
            (action->after_id != NULL ? 1U : 0U) + (action->path_member != NULL ? 1U : 0U);
        if (strcasecmp(action->name, words->items[0]) == 0 && words->count == 1 + operand_count)
            return action;
    }
    return NULL;
}

static char *make_path(const struct action *action, const struct list *words)
{
    if (action->after_id == NULL)
        return text_copy("/contexts");
    AUTO(freep) char *id = url_encode(words->items[1]);
    return text_format("/contexts/%s%s", id, action->after_id);
}

static int run(char **arguments)
{
    AUTO(settings_free) struct settings settings = {0};
    AUTO(list_free) struct list words = {0};
    struct error err;
    if (!options_parse_all(options, "l", arguments, &settings, &words, &err))
        return command_usage_error(&contexts_command, err.text);
    const struct action *action = find_action(&words);
    if (action == NULL)
        return command_usage_error(&contexts_command,
                                   "give list, create, save ID PATH or restore PATH, or else fork, "
                                   "restart, interrupt or delete with an id");

    AUTO(freep) char *path = make_path(action, &words);
    json_auto_t *body = memory_check(json_object());
    const struct remote_request request = {action->method, path,
                                           action->method == HTTP_METHOD_POST ? body : NULL, 0};
    if (!remote_add_text(body, "language", settings.language, &err) ||
        !remote_add_text(body, "cwd", settings.cwd, &err))
        return command_failed(&err);
    if (action->path_member != NULL &&
        !remote_add_text(body, action->path_member, words.items[words.count - 1], &err))
        return command_failed(&err);
    if (!remote_call(&settings.remote, request, settings.as_json ? print_json : action->print, NULL,
                     &err))
        return command_failed(&err);
    if (fflush(stdout) != 0) {
        error_errno(&err, "cannot write to stdout");
        return command_failed(&err);
    }
    return EXIT_SUCCESS;
}

const struct command contexts_command = {
    .name = "contexts",
    .operands = "[list | create | fork ID | save ID PATH | restore PATH | restart ID | interrupt "
                "ID | delete ID]",
    .summary = "manage a server's contexts. create, fork and restore print the new id.",
    .options = options,
    .run = run,
};
