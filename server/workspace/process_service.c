/* The calls of process.Process. */
#include "common/http/reply.h"
#include "protocol/document.h"
#include "server/workspace/command.h"
#include "server/workspace/connect.h"
#include "server/workspace/home.h"
#include "server/workspace/identity.h"
#include "server/workspace/paths.h"
#include "support/memory.h"
#include "support/system.h"

#include <limits.h>
#include <sodium.h>

/* Start. */

static bool read_size(const json_t *pty, struct winsize *size, struct error *err)
{
    long columns;
    long rows;
    if (!connect_number(json_object_get(pty, "size"), "cols", USHRT_MAX, &columns, err) ||
        !connect_number(json_object_get(pty, "size"), "rows", USHRT_MAX, &rows, err))
        return false;
    *size = (struct winsize){.ws_col = (unsigned short)columns, .ws_row = (unsigned short)rows};
    return true;
}

static bool read_arguments(const json_t *config, struct list *argv, struct error *err)
{
    const char *program;
    if (!connect_text(config, "cmd", &program, err))
        return false;
    if (program[0] == '\0')
        return error_set(err, ERROR_MALFORMED, "process.cmd is missing");
    list_add(argv, text_copy(program));

    const json_t *arguments = json_object_get(config, "args");
    for (size_t i = 0; i < json_array_size(arguments); i++) {
        const char *argument = document_text(json_array_get(arguments, i));
        if (argument == NULL)
            return error_set(err, ERROR_MALFORMED, "a command must be text without NUL");
        list_add(argv, text_copy(argument));
    }
    return true;
}

static bool read_directory(const json_t *config, const char *home, char **cwd, struct error *err)
{
    const char *given;
    if (!connect_text(config, "cwd", &given, err) || !path_resolve(given, home, cwd, err))
        return false;
    if (system_can_enter(*cwd))
        return true;
    path_explain(err, errno, "work in", *cwd);
    err->kind = ERROR_INVALID;
    return false;
}

static bool make_variables(const struct workspace *workspace, const struct visitor *visitor,
                           const json_t *config, const char *cwd, struct list *variables,
                           struct error *err)
{
    json_t *given = json_object_get(config, "envs");
    if (given != NULL && !json_is_null(given) && !document_check_variables(given, err))
        return error_wrap(err, "envs");

    const char *name = visitor->account->name != NULL ? visitor->account->name : "user";
    spawn_add_locale(variables);
    const struct list *shared = workspace->settings.variables;
    for (size_t i = 0; i < shared->count; i++) /* the others lead to the usual user's home */
        if (visitor->named.name == NULL || text_starts_with(shared->items[i], "PATH="))
            list_add(variables, text_copy(shared->items[i]));
    list_add(variables, text_format("HOME=%s", visitor->home));
    list_add(variables, text_format("USER=%s", name));
    list_add(variables, text_format("LOGNAME=%s", name));
    list_add(variables, text_format("PWD=%s", cwd));
    document_list_variables(workspace->settings.sandbox_variables, variables);
    document_list_variables(given, variables);
    home_keep_path(variables);
    return true;
}

static bool start(struct workspace *workspace, const struct http_call *call, struct error *err)
{
    AUTO(visitor_free) struct visitor visitor = {0};
    json_auto_t *order = NULL;
    if (!visitor_identify(workspace, call->request, &visitor, err) ||
        !connect_read(call->request, call->body, &order, err))
        return false;

    const json_t *config = json_object_get(order, "process");
    struct pipes_order pipes = {
        .has_stdin = !json_is_false(json_object_get(order, "stdin")),
        .is_terminal = json_is_object(json_object_get(order, "pty")),
    };
    AUTO(list_free) struct list argv = {0};
    AUTO(list_free) struct list variables = {0};
    AUTO(freep) char *cwd = NULL;
    if (!read_arguments(config, &argv, err) || !read_directory(config, visitor.home, &cwd, err) ||
        !read_size(json_object_get(order, "pty"), &pipes.size, err) ||
        !make_variables(workspace, &visitor, config, cwd, &variables, err))
        return false;

    const struct spawn_plan plan = {
        .argv = argv.items,
        .cwd = cwd,
        .variables = &variables,
        .descriptor_limit = workspace->settings.descriptor_limit,
        .account = visitor.account,
    };
    return task_start(workspace, call, order, pipes, plan, err);
}

bool commands_start(void *workspace, const struct http_call *call, struct error *err)
{
    return start(workspace, call, err) || connect_refuse_stream(call->request, err);
}

/* Calls about a command that has been started. */

/* The caller releases the message, also on failure. */
static bool find(const struct workspace *workspace, const struct http_call *call, bool may_be_over,
                 json_t **message, struct task **task, struct error *err)
{
    long pid;
    const char *tag;
    if (!connect_read(call->request, call->body, message, err) ||
        !connect_number(json_object_get(*message, "process"), "pid", UINT32_MAX, &pid, err) ||
        !connect_text(json_object_get(*message, "process"), "tag", &tag, err))
        return false;
    LIST_FOREACH(*task, &workspace->tasks, link) {
        const char *its_tag = document_text(json_object_get((*task)->order, "tag"));
        bool is_meant = tag[0] != '\0' ? its_tag && strcmp(tag, its_tag) == 0 : pid == (*task)->pid;
        if (is_meant && (may_be_over || (*task)->pipes != NULL))
            return true;
    }
    return tag[0] != '\0' ? error_set(err, ERROR_NOT_FOUND, "no command has the tag %s", tag)
                          : error_set(err, ERROR_NOT_FOUND, "no command has the pid %ld", pid);
}

static bool answer_done(const struct http_call *call)
{
    http_reply_json(call->request, span_of("{}"));
    return true;
}

bool commands_connect(void *workspace, const struct http_call *call, struct error *err)
{
    json_auto_t *message = NULL;
    struct task *task;
    if (!find(workspace, call, true, &message, &task, err))
        return connect_refuse_stream(call->request, err);
    task_add_listener(task, call);
    return true;
}

bool commands_list(void *arg, const struct http_call *call, struct error *err)
{
    const struct workspace *workspace = arg;
    json_t *listed = memory_check(json_array());
    json_auto_t *reply = memory_check(json_pack("{so}", "processes", listed));
    const struct task *task;
    LIST_FOREACH(task, &workspace->tasks, link)
        if (task->pipes != NULL)
            json_array_insert_new(listed, 0,
                                  json_pack("{si sO sO*}", "pid", task->pid, "config",
                                            json_object_get(task->order, "process"), "tag",
                                            json_object_get(task->order, "tag")));
    AUTO(freep) char *json = memory_check(json_dumps(reply, JSON_COMPACT));
    http_reply_json(call->request, span_of(json));
    return true;
}

bool commands_send_input(void *workspace, const struct http_call *call, struct error *err)
{
    json_auto_t *message = NULL;
    struct task *task;
    if (!find(workspace, call, false, &message, &task, err))
        return false;
    const json_t *input = json_object_get(message, "input");
    bool is_terminal = pipes_are_terminal(task->pipes);
    if (json_object_get(input, is_terminal ? "stdin" : "pty") != NULL)
        return error_set(err, ERROR_SYSTEM, "the command takes its input as %s",
                         is_terminal ? "pty" : "stdin");

    const char *encoded;
    if (!connect_text(input, is_terminal ? "pty" : "stdin", &encoded, err))
        return false;
    size_t size = strlen(encoded);
    AUTO(freep) char *bytes = memory_check(malloc(size + 1));
    if (sodium_base642bin((unsigned char *)bytes, size, encoded, size, NULL, &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) < 0)
        return error_set(err, ERROR_MALFORMED, "the input must be in base64");
    return pipes_write(task->pipes, (struct span){bytes, size}, err) && answer_done(call);
}

bool commands_close_stdin(void *workspace, const struct http_call *call, struct error *err)
{
    json_auto_t *message = NULL;
    struct task *task;
    if (!find(workspace, call, false, &message, &task, err))
        return false;
    if (pipes_are_terminal(task->pipes))
        return error_set(err, ERROR_SYSTEM, "a terminal's input cannot be closed; send Ctrl-D");
    pipes_close_input(task->pipes);
    return answer_done(call);
}

bool commands_send_signal(void *workspace, const struct http_call *call, struct error *err)
{
    json_auto_t *message = NULL;
    struct task *task;
    const char *name;
    if (!find(workspace, call, false, &message, &task, err) ||
        !connect_text(message, "signal", &name, err))
        return false;
    bool kills = strcmp(name, "SIGNAL_SIGKILL") == 0;
    if (!kills && strcmp(name, "SIGNAL_SIGTERM") != 0)
        return error_set(err, ERROR_INVALID, "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    task_signal(task, kills ? SIGKILL : SIGTERM, call->request);
    return true;
}

bool commands_update(void *workspace, const struct http_call *call, struct error *err)
{
    json_auto_t *message = NULL;
    struct task *task;
    struct winsize size;
    if (!find(workspace, call, false, &message, &task, err))
        return false;
    const json_t *pty = json_object_get(message, "pty");
    return (pty == NULL || (read_size(pty, &size, err) && pipes_resize(task->pipes, size, err))) &&
           answer_done(call);
}

/* evhttp gives us a request only once its body has ended, and this one's stays open. */
bool commands_stream_input(void *workspace, const struct http_call *call, struct error *err)
{
    error_set(err, ERROR_UNSUPPORTED, "StreamInput is not offered; use SendInput (sendStdin)");
    return connect_refuse_stream(call->request, err);
}
