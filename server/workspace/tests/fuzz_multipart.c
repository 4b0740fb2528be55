/* A form means the same whole as in pieces. The input follows the start of a part's headers. */
#include "server/workspace/tests/multipart_trace.h"
#include "support/tests/fuzzing.h"

static void fuzz(struct span input)
{
    AUTO(buffer_free) struct buffer form = {0};
    buffer_add_text(&form, "--edge\r\nContent-Disposition:");
    buffer_add(&form, input.data, input.size);

    AUTO(buffer_free) struct buffer whole = {0};
    AUTO(buffer_free) struct buffer pieces = {0};
    struct error err;
    bool parsed = transcribe(buffer_span(&form), form.size, &whole, &err);
    require(parsed == transcribe(buffer_span(&form), 1 + input.size % 11, &pieces, &err));
    require(span_equals(buffer_span(&whole), buffer_span(&pieces)));
}
