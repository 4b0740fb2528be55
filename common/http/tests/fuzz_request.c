/* What we read of a request's head. The input's lines are its path, Host and Authorization. */
#include "common/http/guard.h"
#include "common/http/route.h"
#include "support/tests/fuzzing.h"

static void fuzz(struct span input)
{
    AUTO(list_free) struct list lines = fuzz_lines(input, 3);
    const struct guard guard = {
        .token = "k/y", .token_header = "X-Token", .only_host = "localhost"};
    AUTO(http_headers_free) struct http_headers headers = {0};
    http_headers_add(&headers, "Authorization", span_of(lines.items[2]));

    const char *path = lines.items[0];
    if (guard_check_token(&guard, &headers, &path))
        require(strstr(lines.items[2], "k/y") != NULL || strncmp(lines.items[0], "/t/", 3) == 0);
    if (guard_allows_host(&guard, lines.items[1]))
        require(strcasestr(lines.items[1], "localhost") || strpbrk(lines.items[1], "1"));

    struct span id;
    if (route_matches("/a/{id}/b", path, &id))
        require(id.size > 0 && memchr(id.data, '/', id.size) == NULL);
}
