#include "server/contexts/cell_output.h"

#include "server/contexts/events.h"
#include "support/system.h"

void cell_output_free(struct cell_output *output)
{
    buffer_free(&output->pending);
}

void cell_output_detach(struct cell_output *output)
{
    output->sink = NULL;
}

void cell_output_add_error(struct cell_output *output, const char *name, const char *value)
{
    if (output->has_error)
        events_add_notice(&output->pending, value, system_unix_ns());
    else
        events_add_server_error(&output->pending, name, value);
    output->has_error = true;
}

void cell_output_add_kernel_error(struct cell_output *output, struct span content,
                                  bool value_from_traceback)
{
    if (output->has_error)
        events_add_kernel_error_notice(&output->pending, content, system_unix_ns());
    else
        events_add_kernel_error(&output->pending, content, value_from_traceback);
    output->has_error = true;
}

static bool check_size_limit(const struct cell_output *output, struct error *err)
{
    int64_t max_size = output->max_output_mb * INT64_C(1024) * 1024;
    if (max_size != 0 && output->total_size > max_size)
        return error_set(
            err, ERROR_LIMIT,
            "The cell's output passed %d MiB (--max-output-mb), so it was interrupted.",
            output->max_output_mb);
    return true;
}

/* Drops the pending events, and ends the output with an error in their place. */
static void end_with_error(struct cell_output *output, const char *name, const char *value)
{
    buffer_clear(&output->pending);
    cell_output_add_error(output, name, value);
    cell_output_end(output);
}

bool cell_output_flush(struct cell_output *output)
{
    struct span lines = buffer_span(&output->pending);
    if (cell_output_is_open(output) && lines.size > 0) {
        struct error err;
        output->total_size += (int64_t)lines.size;
        if (!check_size_limit(output, &err)) {
            end_with_error(output, "OutputLimitExceeded", err.text);
            return false;
        }
        if (!output->can_wait && cell_output_is_full(output)) {
            end_with_error(output, "OutputLost",
                           "The client fell too far behind in reading the output, and this kernel "
                           "cannot wait, so the cell was interrupted.");
            return false;
        }
        output->sink->ops->write(output->sink, lines);
    }
    buffer_clear(&output->pending);
    return true;
}

void cell_output_end(struct cell_output *output)
{
    if (!cell_output_is_open(output))
        return;
    events_add_end(&output->pending);
    output->sink->ops->end(output->sink, buffer_span(&output->pending));
    cell_output_detach(output);
}
