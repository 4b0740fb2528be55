#include "gateway/builds/build_log.h"

#include "protocol/utf8.h"
#include "support/memory.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_LINE_SIZE = 4096, /* a longer line is split */
    MAX_OUTPUT_LINES = 20000,
    RECENT_OUTPUT_SIZE = 1000,
};

static bool run_sql(const struct build_log *log, const char *sql, const char *const *values)
{
    struct error ignored;
    return database_run(log->store->database, sql, values, NULL, &ignored);
}

static void store_line(struct build_log *log, const char *level, const char *message)
{
    AUTO(freep) char *number = text_format("%ld", log->line_count);
    if (run_sql(log, "INSERT INTO build_logs VALUES (?1, ?2, " SQL_NOW ", ?3, ?4)",
                SQL_VALUES(log->build_id, number, level, message)))
        log->line_count++;
}

static void finish_line(struct build_log *log)
{
    if (log->unfinished_line.size == 0)
        return;
    if (log->output_line_count < MAX_OUTPUT_LINES)
        store_line(log, "info", buffer_text(&log->unfinished_line));
    else if (log->output_line_count == MAX_OUTPUT_LINES)
        store_line(log, "warn", "The build goes on, but its further output is left out of the log");
    log->output_line_count++;
    buffer_clear(&log->unfinished_line);
}

void build_log_add(struct build_log *log, const char *level, const char *format, ...)
{
    char message[MAX_LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    finish_line(log);
    store_line(log, level, message);
    buffer_clear(&log->recent_output);
}

void build_log_add_output(struct build_log *log, struct span bytes)
{
    bool is_in_transaction =
        log->output_line_count <= MAX_OUTPUT_LINES && run_sql(log, "BEGIN IMMEDIATE", NULL);
    for (size_t i = 0; i < bytes.size; i++) {
        char byte = (char)(bytes.data[i] != '\0' ? bytes.data[i] : ' ');
        bool is_break = byte == '\n' || byte == '\r';
        size_t size = log->unfinished_line.size;
        if (is_break || size >= MAX_LINE_SIZE + (utf8_is_continuation(byte) ? 3U : 0U))
            finish_line(log);
        if (!is_break)
            buffer_add(&log->unfinished_line, &byte, 1);
        buffer_add(&log->recent_output, &byte, 1);
    }
    if (is_in_transaction)
        run_sql(log, "COMMIT", NULL);
    if (log->recent_output.size > RECENT_OUTPUT_SIZE)
        buffer_drop(&log->recent_output, log->recent_output.size - RECENT_OUTPUT_SIZE);
}

struct span build_log_recent_output(const struct build_log *log)
{
    struct span output = buffer_span(&log->recent_output);
    const char *newline = memchr(output.data, '\n', output.size);
    bool starts_within_line = output.size == RECENT_OUTPUT_SIZE;
    if (starts_within_line && newline != NULL && newline + 1 < output.data + output.size)
        output = (struct span){newline, output.size - (size_t)(newline - output.data)};
    return span_trim(output);
}

void build_log_free(struct build_log *log)
{
    buffer_free(&log->unfinished_line);
    buffer_free(&log->recent_output);
}
