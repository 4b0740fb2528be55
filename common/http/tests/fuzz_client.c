/* The client, as the gateway uses it on a hostile sandbox. The input is the sandbox's reply. */
#include "common/http/tests/loopback.h"
#include "support/tests/fuzzing.h"

static void fuzz(struct span input)
{
    struct client_outcome whole = request_scripted(HTTP_METHOD_GET, input, SIZE_MAX);
    struct client_outcome split = request_scripted(HTTP_METHOD_GET, input, 1 + input.size % 7);
    require(whole.status == 0 || (whole.status >= 200 && whole.status <= 599));
    require(whole.status == split.status);
    if (whole.is_whole && split.is_whole)
        require(span_equals(buffer_span(&whole.body), buffer_span(&split.body)));

    /* The proxy passes the length on, so a body that differed from it would corrupt the next. */
    if (whole.announced_length != HTTP_UNKNOWN_LENGTH) {
        require((int64_t)whole.body.size <= whole.announced_length);
        if (whole.is_whole && http_status_allows_body(whole.status))
            require((int64_t)whole.body.size == whole.announced_length);
    }
    buffer_free(&whole.body);
    buffer_free(&split.body);
}
