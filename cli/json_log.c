#include "cli/json_log.h"

#include "protocol/emit.h"
#include "support/memory.h"
#include "support/system.h"

/* Returns the time in RFC 3339, to the millisecond. The caller frees it. */
static char *format_now(void)
{
    int64_t now_ms = system_unix_ns() / 1000000;
    char seconds[32];
    strftime(seconds, sizeof seconds, "%FT%T", gmtime_r(&(time_t){now_ms / 1000}, &(struct tm){0}));
    return text_format("%s.%03dZ", seconds, (int)(now_ms % 1000));
}

void json_log_format(struct buffer *line, const char *event, const struct log_field *fields)
{
    AUTO(freep) char *now = format_now();
    emit_begin_object(line);
    emit_text_member(line, "time", now);
    emit_text_member(line, "event", event[0] != '\0' ? event : "message");
    for (const struct log_field *field = fields; field->name != NULL; field++) {
        if (field->text == NULL)
            emit_integer_member(line, field->name, field->number);
        else if (field->text[0] != '\0')
            emit_text_member(line, field->name, field->text);
    }
    emit_end_object(line);
    buffer_add_text(line, "\n");
}
