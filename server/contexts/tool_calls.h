/*
 * The tool calls of one running cell. A call is open from when the cell makes it until the client
 * answers it, it times out, or the cell cancels it. protocol/tool_protocol.h describes the cell's
 * side.
 */
#pragma once

#include "server/supervisor/supervisor.h"

#include <jansson.h>

struct tool_calls;

/* These must not free the calls. */
struct tool_calls_observer {
    /* Delivers the tool_call event (events.h) of a new call. */
    void (*called)(void *arg, struct span event);

    /* Reports that the first call has opened, or that the last has closed. */
    void (*waiting_changed)(void *arg, bool is_waiting);
};

struct tool_calls_options {
    const struct supervisor *supervisor;
    json_t *tools;  /* see tools.h; borrowed */
    int timeout_ms; /* for each call; 0 for none */
    const struct tool_calls_observer *observer;
    void *arg;
};

MUST_USE bool tool_calls_new(struct tool_calls_options options, struct tool_calls **out,
                             struct error *err);

/* Hangs up on the cell's processes, whose open calls then fail. Accepts NULL. */
void tool_calls_free(struct tool_calls *calls);

/* Appends the value of the metadata cellrun_tools. */
void tool_calls_emit_metadata(const struct tool_calls *calls, struct buffer *out);

/* Appends an array of the tool_call events of the open calls, oldest first. Accepts NULL. */
void tool_calls_emit_open(const struct tool_calls *calls, struct buffer *out);

/* While this is set, new calls wait. */
void tool_calls_set_paused(struct tool_calls *calls, bool is_paused);

/*
 * For a cell that is being interrupted: takes no more answers, and soon fails all present and later
 * calls.
 */
void tool_calls_interrupt(struct tool_calls *calls);

/* A client's answer. The spans are JSON values that have passed scan_check. */
struct tool_result {
    const char *call_id;
    struct span value;         /* counts only if there is no error */
    struct span error_name;    /* a string, or absent */
    struct span error_message; /* a string; absent if there is no error */
};

/*
 * Passes an answer to the cell. Fails with ERROR_NOT_FOUND if there never was such a call, and with
 * ERROR_CONFLICT if the call is closed. After ERROR_TOO_LARGE, the call is still open.
 */
MUST_USE bool tool_calls_answer(struct tool_calls *calls, const struct tool_result *result,
                                struct error *err);
