/* Turns a cell's tool calls into events, and stops the cell's timeout while a call is open. */
#include "server/contexts/cell_internal.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/param.h>

void cell_start_timeout(struct cell *cell)
{
    if (cell->timeout_ms == 0)
        return;
    cell->timeout_started_at_us = system_monotonic_us();
    timer_start(cell->timeout, MAX(cell->time_left_us / 1000, 0));
}

static void on_waiting_changed(void *arg, bool is_waiting)
{
    struct cell *cell = arg;
    if (!is_waiting) {
        cell_start_timeout(cell);
        return;
    }
    cell->time_left_us -= system_monotonic_us() - cell->timeout_started_at_us;
    if (cell->time_left_us > 0) /* or else a loop of calls could put the timeout off for ever */
        evtimer_del(cell->timeout);
}

static void on_called(void *arg, struct span event)
{
    struct cell *cell = arg;
    buffer_add(&cell->output.pending, event.data, event.size);
    cell_flush_or_stop(cell);
}

bool cell_open_tools(struct cell *cell, struct error *err)
{
    static const struct tool_calls_observer observer = {.called = on_called,
                                                        .waiting_changed = on_waiting_changed};
    if (cell->tools == NULL)
        return true;
    const struct tool_calls_options options = {
        .supervisor = context_settings(cell->job.context)->supervisor,
        .tools = cell->tools,
        .timeout_ms = cell->tool_timeout_ms,
        .observer = &observer,
        .arg = cell,
    };
    if (!tool_calls_new(options, &cell->tool_calls, err))
        return error_wrap(err, "The cell cannot be given its tools");
    return true;
}

struct tool_calls *cell_tool_calls(const struct cell *cell)
{
    return cell->tool_calls;
}
