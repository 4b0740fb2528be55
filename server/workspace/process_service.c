/*
 * Handles the calls of the Connect service process.Process, which the SDKs' `commands` and `pty`
 * APIs use. This file parses and checks the messages; command.c runs the processes.
 */
#include "server/workspace/process_service.h"
#include "common/http/reply.h"
#include "common/process/login_shell.h"
#include "protocol/document.h"
#include "server/workspace/connect.h"
#include "server/workspace/identity.h"
#include "server/workspace/paths.h"
#include "support/memory.h"
#include "support/system.h"

#include <limits.h>

/* The Start call. `config` is the "process" member of its message. */

/* Reads the size from a message's "pty" member. If `pty` is NULL, the size is 0 by 0. */
static bool read_terminal_size(const json_t *pty, struct winsize *size, struct error *err)
{
    const json_t *given = connect_get(pty, "size");
    long columns;
    if (!connect_get_number(given, "cols", USHRT_MAX, &columns, err))
        return false;
    long rows;
    if (!connect_get_number(given, "rows", USHRT_MAX, &rows, err))
        return false;
    *size = (struct winsize){.ws_col = (unsigned short)columns, .ws_row = (unsigned short)rows};
    return true;
}

static bool read_argv(const json_t *config, struct list *argv, struct error *err)
{
    const char *program;
    if (!connect_get_text(config, "cmd", &program, err))
        return false;
    if (program[0] == '\0')
        return error_set(err, ERROR_MALFORMED, "process.cmd is missing");
    list_add(argv, text_copy(program));

    const json_t *arguments = connect_get(config, "args");
    for (size_t i = 0; i < json_array_size(arguments); i++) {
        const char *argument = document_text(json_array_get(arguments, i));
        if (argument == NULL)
            return error_set(err, ERROR_MALFORMED, "a command must be text without NUL");
        list_add(argv, text_copy(argument));
    }
    return true;
}

/* Resolves the working directory, and checks it. The caller frees *cwd, even on failure. */
static bool read_cwd(const json_t *config, const struct identity *identity, char **cwd,
                     struct error *err)
{
    const char *given;
    if (!connect_get_text(config, "cwd", &given, err))
        return false;
    if (!identity_resolve_path(identity, given, cwd, err))
        return false;
    if (!system_can_enter(*cwd)) {
        path_error_fill(err, errno, "work in", *cwd);
        err->kind = ERROR_INVALID;
        return false;
    }
    return true;
}

/* Appends the command's environment variables. A later one overrides an earlier one. */
static bool build_environment(const struct workspace *workspace, const struct identity *identity,
                              const json_t *config, const char *cwd, struct list *variables,
                              struct error *err)
{
    json_t *given = connect_get(config, "envs");
    if (given != NULL && !document_check_variables(given, err))
        return error_wrap(err, "envs");

    spawn_add_locale(variables);

    /* Another user gets only PATH. The other shared variables lead to the default user's home. */
    const struct list *shared = workspace->settings.variables;
    for (size_t i = 0; i < shared->count; i++)
        if (!identity_is_other_user(identity) || text_starts_with(shared->items[i], "PATH="))
            list_add(variables, text_copy(shared->items[i]));

    const char *name = identity->account->name != NULL ? identity->account->name : "user";
    list_add(variables, text_format("HOME=%s", identity->home));
    list_add(variables, text_format("USER=%s", name));
    list_add(variables, text_format("LOGNAME=%s", name));
    list_add(variables, text_format("PWD=%s", cwd));
    document_list_variables(workspace->settings.sandbox_variables, variables);
    document_list_variables(given, variables);
    login_shell_keep_path(variables);
    return true;
}

static bool start_command(struct workspace *workspace, struct http_request *request,
                          struct error *err)
{
    AUTO(identity_free) struct identity identity = {0};
    if (!identity_from_request(workspace, request, &identity, err))
        return false;
    json_auto_t *message = NULL;
    if (!connect_read_message(request, &message, err))
        return false;

    const json_t *config = connect_get(message, "process");
    AUTO(list_free) struct list argv = {0};
    if (!read_argv(config, &argv, err))
        return false;
    AUTO(freep) char *cwd = NULL;
    if (!read_cwd(config, &identity, &cwd, err))
        return false;

    const json_t *pty = connect_get(message, "pty");
    struct pipes_options options = {
        .has_stdin = !json_is_false(connect_get(message, "stdin")),
        .is_terminal = json_is_object(pty),
    };
    if (!read_terminal_size(pty, &options.terminal_size, err))
        return false;
    AUTO(list_free) struct list variables = {0};
    if (!build_environment(workspace, &identity, config, cwd, &variables, err))
        return false;

    const struct spawn_plan plan = {
        .argv = argv.items,
        .cwd = cwd,
        .variables = &variables,
        .descriptor_limit = workspace->settings.descriptor_limit,
        .account = identity.account,
    };
    return command_start(workspace, request, message, options, plan, err);
}

bool process_service_start(void *workspace, struct http_request *request, struct error *err)
{
    if (!start_command(workspace, request, err))
        connect_reply_stream_error(request, err);
    return true;
}

/* Calls about a command that has been started. */

enum command_filter {
    ONLY_UNFINISHED,
    INCLUDING_FINISHED,
};

/* Returns true if the command has the tag, or, if `tag` is empty, the pid. */
static bool command_matches(const struct command *command, const char *tag, long pid)
{
    if (tag[0] == '\0')
        return command->pid == pid;
    const char *command_tag = document_text(connect_get(command->start_message, "tag"));
    return command_tag != NULL && strcmp(command_tag, tag) == 0;
}

static bool select_command(const struct workspace *workspace, const json_t *selector,
                           enum command_filter filter, struct command **found, struct error *err)
{
    long pid;
    if (!connect_get_number(selector, "pid", UINT32_MAX, &pid, err))
        return false;
    const char *tag;
    if (!connect_get_text(selector, "tag", &tag, err))
        return false;

    struct command *command;
    LIST_FOREACH(command, &workspace->commands, link) {
        if (filter == ONLY_UNFINISHED && command_is_finished(command))
            continue;
        if (command_matches(command, tag, pid)) {
            *found = command;
            return true;
        }
    }
    if (tag[0] != '\0')
        return error_set(err, ERROR_NOT_FOUND, "no command has the tag %s", tag);
    return error_set(err, ERROR_NOT_FOUND, "no command has the pid %ld", pid);
}

bool process_service_find(const struct workspace *workspace, const json_t *selector,
                          struct command **found, struct error *err)
{
    return select_command(workspace, selector, ONLY_UNFINISHED, found, err);
}

/*
 * Parses the request's message, and finds the newest command that its "process" member selects by
 * tag or pid. The caller releases *message, even on failure.
 */
static bool find_command(const struct workspace *workspace, struct http_request *request,
                         enum command_filter filter, json_t **message, struct command **found,
                         struct error *err)
{
    if (!connect_read_message(request, message, err))
        return false;
    return select_command(workspace, connect_get(*message, "process"), filter, found, err);
}

static void reply_empty_message(struct http_request *request)
{
    http_reply_json(request, span_of("{}"));
}

bool process_service_connect(void *workspace, struct http_request *request, struct error *err)
{
    json_auto_t *message = NULL;
    struct command *command;
    if (find_command(workspace, request, INCLUDING_FINISHED, &message, &command, err))
        command_subscribe(command, request);
    else
        connect_reply_stream_error(request, err);
    return true;
}

/* Lists the unfinished commands, oldest first, each with the configuration that its client sent. */
bool process_service_list(void *arg, struct http_request *request, struct error *err)
{
    const struct workspace *workspace = arg;
    json_t *processes = memory_check(json_array());
    json_auto_t *reply = memory_check(json_pack("{so}", "processes", processes));
    const struct command *command;
    LIST_FOREACH(command, &workspace->commands, link) {
        if (command_is_finished(command))
            continue;
        json_t *config = connect_get(command->start_message, "process");
        json_t *tag = connect_get(command->start_message, "tag");
        json_t *item = json_pack("{si sO sO*}", "pid", command->pid, "config", config, "tag", tag);
        json_array_insert_new(processes, 0, item);
    }
    AUTO(freep) char *json = memory_check(json_dumps(reply, JSON_COMPACT));
    http_reply_json(request, span_of(json));
    return true;
}

bool process_service_write_input(struct command *command, const json_t *input, struct error *err)
{
    bool is_terminal = pipes_is_terminal(command->pipes);
    const char *expected_member = is_terminal ? "pty" : "stdin";
    const char *wrong_member = is_terminal ? "stdin" : "pty";
    if (connect_get(input, wrong_member) != NULL)
        return error_set(err, ERROR_SYSTEM, "the command takes its input as %s", expected_member);

    AUTO(buffer_free) struct buffer bytes = {0};
    if (!connect_get_bytes(input, expected_member, &bytes, err))
        return false;
    return pipes_write(command->pipes, buffer_span(&bytes), err);
}

bool process_service_send_input(void *workspace, struct http_request *request, struct error *err)
{
    json_auto_t *message = NULL;
    struct command *command;
    if (!find_command(workspace, request, ONLY_UNFINISHED, &message, &command, err))
        return false;
    if (!process_service_write_input(command, connect_get(message, "input"), err))
        return false;
    reply_empty_message(request);
    return true;
}

bool process_service_close_stdin(void *workspace, struct http_request *request, struct error *err)
{
    json_auto_t *message = NULL;
    struct command *command;
    if (!find_command(workspace, request, ONLY_UNFINISHED, &message, &command, err))
        return false;
    if (pipes_is_terminal(command->pipes))
        return error_set(err, ERROR_SYSTEM, "a terminal's input cannot be closed; send Ctrl-D");
    pipes_close_input(command->pipes);
    reply_empty_message(request);
    return true;
}

/* Reads the enum "signal", by name or by number. The enum's numbers are those of Linux. */
static bool read_signal(const json_t *message, int *signal_number, struct error *err)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = {{"SIGNAL_SIGKILL", SIGKILL}, {"SIGNAL_SIGTERM", SIGTERM}};

    const char *name = document_text(connect_get(message, "signal"));
    long number;
    if (!connect_get_number(message, "signal", INT_MAX, &number, err))
        number = 0;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (number == signals[i].number || (name != NULL && strcmp(name, signals[i].name) == 0)) {
            *signal_number = signals[i].number;
            return true;
        }
    }
    return error_set(err, ERROR_INVALID,
                     "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM, which are 9 and 15");
}

bool process_service_send_signal(void *workspace, struct http_request *request, struct error *err)
{
    json_auto_t *message = NULL;
    struct command *command;
    if (!find_command(workspace, request, ONLY_UNFINISHED, &message, &command, err))
        return false;
    int signal_number;
    if (!read_signal(message, &signal_number, err))
        return false;
    command_signal(command, signal_number, request);
    return true;
}

/* Resizes the command's terminal. A message without "pty" changes nothing. */
bool process_service_update(void *workspace, struct http_request *request, struct error *err)
{
    json_auto_t *message = NULL;
    struct command *command;
    if (!find_command(workspace, request, ONLY_UNFINISHED, &message, &command, err))
        return false;
    const json_t *pty = connect_get(message, "pty");
    if (pty != NULL) {
        struct winsize size;
        if (!read_terminal_size(pty, &size, err))
            return false;
        if (!pipes_resize(command->pipes, size, err))
            return false;
    }
    reply_empty_message(request);
    return true;
}
