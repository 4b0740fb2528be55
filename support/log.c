#include "support/log.h"

#include "support/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void log_to(int fd, const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    AUTO(buffer_free) struct buffer line = {0};
    for (const unsigned char *at = (unsigned char *)text; *at != '\0'; at++) {
        if (*at == '\n')
            buffer_add_text(&line, "\\n");
        else if (*at < ' ' || *at == 0x7f)
            buffer_printf(&line, "\\x%02x", *at);
        else
            buffer_add(&line, at, 1);
    }
    dprintf(fd, "cellrun: %s\n", buffer_text(&line));
}
