/* What we read of a request's head. The input's lines are its path, Host and Authorization. */
#include "common/http/guard.h"
#include "common/http/route.h"
#include "support/tests/fuzzing.h"

#include <event2/keyvalq_struct.h>
#include <sys/queue.h>

static void fuzz(struct span input)
{
    AUTO(list_free) struct list lines = fuzz_lines(input, 3);
    const struct guard guard = {
        .token = "k/y", .token_header = "X-Token", .only_host = "localhost"};
    struct evkeyvalq headers = TAILQ_HEAD_INITIALIZER(headers);
    evhttp_add_header(&headers, "Authorization", lines.items[2]);

    const char *path = lines.items[0];
    if (guard_check_token(&guard, &headers, &path))
        require(strstr(lines.items[2], "k/y") != NULL || strncmp(lines.items[0], "/t/", 3) == 0);
    evhttp_clear_headers(&headers);
    if (guard_allows_host(&guard, lines.items[1]))
        require(strcasestr(lines.items[1], "localhost") || strpbrk(lines.items[1], "1"));

    struct span id;
    if (route_fits("/a/{id}/b", path, &id))
        require(id.size > 0 && memchr(id.data, '/', id.size) == NULL);
}
