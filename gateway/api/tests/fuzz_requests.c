/*
 * Fuzzes the gateway's parsers. Each input is parsed as a file of templates, as the
 * body of each kind of request, and as the time in a request to list sandboxes.
 */
#include "gateway/api/listing.h"
#include "gateway/api/requests.h"
#include "gateway/builds/build_request.h"
#include "protocol/document.h"
#include "support/tests/fuzzing.h"

static void fuzz_templates(struct span input, struct templates *templates)
{
    const struct sandbox_template defaults = {.python = "python"};
    json_auto_t *document = NULL;
    struct error err;
    if (!document_parse(input, &document, &err))
        return;
    if (!templates_read(document, "/", &defaults, templates, &err))
        return;
    const struct sandbox_template *found;
    require(templates_find(templates, "base", &found, &err));
}

static void fuzz(struct span input)
{
    AUTO(templates_free) struct templates templates = {0};
    fuzz_templates(input, &templates);

    AUTO(sandbox_spec_free) struct sandbox_spec spec = {0};
    struct error err;
    if (requests_parse_create(input, &spec, &err))
        require(spec.template_name != NULL && spec.timeout_s >= 0);

    AUTO(template_request_free) struct template_request named = {0};
    if (requests_parse_template(input, "name", &named, &err))
        require(named.name[0] != '\0' && strchr(named.name, ':') == NULL);

    AUTO(build_request_free) struct build_request build = {0};
    if (build_request_parse(input, &build, &err))
        require((build.from_image == NULL) != (build.from_template == NULL));

    AUTO(list_free) struct list lines = fuzz_lines(input, 1);
    int64_t unix_ms;
    if (listing_parse_time(lines.items[0], &unix_ms))
        require(strchr(lines.items[0], ':') != NULL);
}
