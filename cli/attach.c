/*
 * cellrun attach: shows a detached cell's output, and follows it to its end. Ctrl-C leaves the cell
 * running.
 */
#include "cli/command.h"
#include "cli/remote.h"
#include "cli/transcript.h"
#include "protocol/scan.h"
#include "support/memory.h"
#include "support/url.h"

struct settings {
    int after;
    bool interrupts;
    struct transcript transcript;
    struct remote remote;
};

static const struct option_row options[] = {
    {"after", "SEQ", NULL, "Leave out the events up to this one.", option_parse_count,
     offsetof(struct settings, after)},
    {"interrupt", NULL, NULL, "Interrupt the cell first.", option_parse_switch,
     offsetof(struct settings, interrupts)},
    TRANSCRIPT_OPTIONS(struct settings),
    REMOTE_OPTIONS(struct settings),
    {0},
};

static void settings_free(struct settings *settings)
{
    transcript_free(&settings->transcript);
    remote_free(&settings->remote);
}

static void print_detached(void *arg, struct span executions)
{
    static const char *const columns[] = {"id", "created_at", "state", "outcome"};
    struct scan_cursor cursor = scan_items(executions);
    for (struct span execution; scan_next_item(&cursor, &execution);) {
        if (!scan_bool(scan_member(execution, "detached"), false))
            continue;
        AUTO(buffer_free) struct buffer line = {0};
        for (size_t i = 0; i < COUNT_OF(columns); i++) {
            scan_decode(scan_member(execution, columns[i]), &line);
            buffer_add_text(&line, "  ");
        }
        struct span trimmed = span_trim(buffer_span(&line));
        printf("%.*s\n", (int)trimmed.size, trimmed.data);
    }
}

static void ignore_reply(void *arg, struct span line)
{
}

static bool follow(struct settings *settings, const char *id, struct error *err)
{
    AUTO(freep) char *encoded = url_encode(id);
    AUTO(freep) char *interrupt_path = text_format("/executions/%s/interrupt", encoded);
    const struct remote_request interrupt = {.method = HTTP_METHOD_POST, .path = interrupt_path};
    if (settings->interrupts && !remote_call(&settings->remote, interrupt, ignore_reply, NULL, err))
        return false;

    /* Without `after`, the server starts at the oldest event that it has. */
    AUTO(freep)
    char *path = settings->after > 0
                     ? text_format("/executions/%s/events?after=%d", encoded, settings->after)
                     : text_format("/executions/%s/events", encoded);
    const struct remote_request request = {.method = HTTP_METHOD_GET, .path = path};
    settings->transcript.has_ended = settings->after > 0; /* that may have been the last event */
    return remote_call(&settings->remote, request, transcript_add, &settings->transcript, err) &&
           transcript_check_complete(&settings->transcript, err);
}

static int run(char **arguments)
{
    AUTO(settings_free) struct settings settings = {0};
    AUTO(list_free) struct list ids = {0};
    struct error err;
    if (!options_parse_all(options, "", arguments, &settings, &ids, &err))
        return command_usage_error(&attach_command, err.text);
    if (ids.count > 1 || (ids.count == 1 ? ids.items[0][0] == '\0' : settings.interrupts))
        return command_usage_error(&attach_command,
                                   "give the id that `cellrun exec --detach` has printed");
    if (ids.count == 1)
        return follow(&settings, ids.items[0], &err) ? settings.transcript.status
                                                     : command_failed(&err);

    const struct remote_request list = {.method = HTTP_METHOD_GET, .path = "/executions"};
    return remote_call(&settings.remote, list, print_detached, NULL, &err) ? EXIT_SUCCESS
                                                                           : command_failed(&err);
}

const struct command attach_command = {
    .name = "attach",
    .operands = "[ID]",
    .summary = "follow a detached cell's output. Without an id, lists the detached cells.",
    .options = options,
    .run = run,
};
