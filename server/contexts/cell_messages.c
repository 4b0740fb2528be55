/* Turns the messages of a cell's kernel into the cell's events, and answers its prompts. */
#include "protocol/scan.h"
#include "server/contexts/cell_internal.h"
#include "server/contexts/events.h"
#include "support/memory.h"
#include "support/system.h"

static void add_kernel_error(struct cell *cell, struct span content)
{
    /* After a timeout, the error comes from our own interrupt, and finish adds a clearer one. */
    if (cell->stop_reason == STOP_TIMEOUT)
        return;
    cell_output_add_kernel_error(&cell->output, content,
                                 language_error_is_vague(language_of(cell), content));
}

void cell_on_iopub_message(struct job *job, const struct message *message)
{
    struct cell *cell = cell_of(job);
    struct buffer *events = &cell->output.pending;
    if (cell->state != CELL_RUNNING || !cell_output_is_open(&cell->output))
        return;

    struct span type = message_type(message);
    if (scan_is(type, "stream"))
        events_add_stream(events, message->content, system_unix_ns());
    else if (scan_is(type, "execute_result"))
        events_add_result(events, message->content, true);
    else if (scan_is(type, "display_data"))
        events_add_result(events, message->content, false);
    else if (scan_is(type, "error"))
        add_kernel_error(cell, message->content);
    cell_flush_or_stop(cell);
}

void cell_on_raw_stdout(struct job *job, struct span text)
{
    struct cell *cell = cell_of(job);
    if (cell->state != CELL_RUNNING)
        return;
    events_add_stdout(&cell->output.pending, text, system_unix_ns());
    cell_flush_or_stop(cell);
}

/* Answers a prompt with the next line of the cell's stdin, without its LF or CRLF. */
static void send_input_line(struct cell *cell)
{
    struct span line = cell->input;
    size_t consumed = line.size;
    const char *newline = memchr(line.data, '\n', line.size);
    if (newline != NULL) {
        line.size = (size_t)(newline - line.data);
        consumed = line.size + 1;
    }
    if (line.size > 0 && line.data[line.size - 1] == '\r')
        line.size--;
    kernel_send_input(kernel_of(cell), line);
    cell->input = (struct span){cell->input.data + consumed, cell->input.size - consumed};
}

/*
 * Answers a prompt from the cell's stdin (only a third-party kernel gets stdin this way), or else
 * passes the prompt on to the client, or else answers that the input has ended.
 */
void cell_on_input_requested(struct job *job, struct span content)
{
    struct cell *cell = cell_of(job);
    if (cell->input.size > 0) {
        send_input_line(cell);
    } else if (cell->allow_stdin && cell->stop_reason == STOP_NONE) {
        events_add_input_request(&cell->output.pending, content);
        cell_flush_or_stop(cell);
    } else {
        context_end_input(job->context);
    }
}

/* Reports the reply's payloads, which ask a notebook to open a pager (for `name?`) or to exit. */
static void add_payloads(struct cell_output *output, struct span reply)
{
    struct scan_cursor cursor = scan_items(scan_member(reply, "payload"));
    for (struct span payload; scan_next_item(&cursor, &payload);) {
        struct span source = scan_member(payload, "source");
        if (scan_is(source, "page"))
            events_add_result(&output->pending, payload, false);
        else if (scan_is(source, "ask_exit") && !output->has_error)
            cell_output_add_error(output, "ExitRequested", "The cell asked its kernel to exit.");
    }
}

void cell_add_reply(struct cell *cell, struct span reply)
{
    struct cell_output *output = &cell->output;
    struct span status = scan_member(reply, "status");
    add_payloads(output, reply);
    AUTO(freep) char *exceeded_limit = kernel_take_oom_kill(kernel_of(cell));
    if (exceeded_limit != NULL) {
        AUTO(freep)
        char *text = text_format("A process of the context ran out of memory (%s), and was killed.",
                                 exceeded_limit);
        cell_output_add_error(output, "OutOfMemory", text);
    }
    if (output->has_error || scan_is(status, "ok") || cell->stop_reason == STOP_TIMEOUT)
        return;
    if (scan_is(status, "error"))
        add_kernel_error(cell, reply);
    else if (cell->stop_reason != STOP_NONE)
        cell_output_add_error(output, "Interrupted", "The cell was interrupted.");
    else
        cell_output_add_error(output, "ExecutionAborted",
                              "The kernel ended the cell without completing it.");
}
