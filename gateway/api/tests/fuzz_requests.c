/* The gateway's input: the same bytes as a file of templates, as a create's body and as a time. */
#include "gateway/api/listing.h"
#include "gateway/api/requests.h"
#include "protocol/document.h"
#include "support/tests/fuzzing.h"

static void fuzz(struct span input)
{
    const struct blueprint usual = {.python = "python"};
    AUTO(blueprints_free) struct blueprints blueprints = {0};
    json_auto_t *document = NULL;
    const struct blueprint *found;
    struct error err;
    if (document_parse(input, &document, &err) &&
        blueprints_read(document, "/", &usual, &blueprints, &err))
        require(blueprints_find(&blueprints, "base", &found, &err));

    AUTO(order_free) struct order order = {0};
    if (order_read(input, &blueprints, &order, &err))
        require(order.blueprint != NULL && order.timeout_s >= 0);

    AUTO(list_free) struct list lines = fuzz_lines(input, 1);
    int64_t unix_ms;
    if (listing_parse_time(lines.items[0], &unix_ms))
        require(strchr(lines.items[0], ':') != NULL);
}
