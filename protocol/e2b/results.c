#include "protocol/e2b/results.h"

#include "protocol/scan.h"
#include "support/memory.h"

void results_decode_text(struct span event, struct buffer *text)
{
    static const char *const formats[] = {"text", "markdown", "latex", "html", "svg", "json"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct span value = scan_member(event, formats[i]);
        if (scan_type(value) <= SCAN_NULL)
            continue;
        buffer_clear(text);
        if (scan_type(value) == SCAN_STRING)
            scan_decode(value, text);
        else
            buffer_add(text, value.data, value.size);
        if (!text_starts_with(buffer_text(text), "<IPython.core.display."))
            return;
    }
}
