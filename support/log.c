#include "support/log.h"

#include "support/system.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

static log_formatter format_as_text;

/* These are global because the log is: a process has one stderr. */
static log_formatter *format_line = format_as_text;
static bool hides_events;
static atomic_long dropped;

void log_set_formatter(log_formatter *formatter)
{
    format_line = formatter;
}

static void add_escaped(struct buffer *line, const char *text, const char *special)
{
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
        if (*at == '\n')
            buffer_add_text(line, "\\n");
        else if (*at < ' ' || *at == 0x7f)
            buffer_printf(line, "\\x%02x", *at);
        else if (strchr(special, *at) != NULL)
            buffer_printf(line, "\\%c", *at);
        else
            buffer_add(line, at, 1);
    }
}

static void add_text_field(struct buffer *line, const struct log_field *field)
{
    if (field->text == NULL) {
        buffer_printf(line, " %s=%" PRId64, field->name, field->number);
    } else if (strcmp(field->name, "message") == 0) {
        add_escaped(line, field->text, "");
    } else {
        const char *mark = strpbrk(field->text, " \"=") != NULL ? "\"" : "";
        buffer_printf(line, " %s=%s", field->name, mark);
        add_escaped(line, field->text, "\"\\");
        buffer_add_text(line, mark);
    }
}

static void format_as_text(struct buffer *line, const char *event, const struct log_field *fields)
{
    buffer_printf(line, "cellrun: %s", event);
    for (const struct log_field *field = fields; field->name != NULL; field++)
        if (field->text == NULL || field->text[0] != '\0')
            add_text_field(line, field);
    buffer_add_text(line, "\n");
}

static void write_event(int fd, const char *event, const struct log_field *fields)
{
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0)) == 0) {
        dropped++;
        return;
    }
    AUTO(buffer_free) struct buffer lines = {0};
    long lost = atomic_exchange(&dropped, 0);
    if (lost > 0)
        format_line(&lines, "log_lines_dropped", (struct log_field[]){{"count", NULL, lost}, {0}});
    format_line(&lines, event, fields);
    system_write(fd, buffer_span(&lines));
}

void log_hide_events(void)
{
    hides_events = true;
}

void log_event(const char *event, const struct log_field *fields)
{
    if (!hides_events)
        write_event(STDERR_FILENO, event, fields);
}

void log_to(int fd, const char *format, ...)
{
    char text[3072];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    write_event(fd, "", (struct log_field[]){{"message", text, 0}, {0}});
}
