/*
 * Fuzzes the multipart parser, which must give the same result for a whole form as for the form in
 * small pieces. The input is appended to a first boundary and "Content-Disposition:".
 */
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
    bool parsed = trace_form(buffer_span(&form), form.size, &whole, &err);
    require(parsed == trace_form(buffer_span(&form), 1 + input.size % 11, &pieces, &err));
    require(span_equals(buffer_span(&whole), buffer_span(&pieces)));
}
