#include "server/http/request.h"

#include "support/memory.h"

#include <string.h>

const char *http_method_name(unsigned methods)
{
    /* In the order of their bits. */
    static const char *const names[] = {"GET",     "POST",  "HEAD",    "PUT",  "DELETE",
                                        "OPTIONS", "TRACE", "CONNECT", "PATCH"};
    size_t bit = (size_t)__builtin_ctz(methods);
    return bit < COUNT_OF(names) ? names[bit] : "this method";
}

/* evhttp's own parser would cut a value short at a NUL, and so name another file. */
bool http_parameter(struct evhttp_request *request, const char *name, char **value,
                    struct error *err)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    AUTO(freep) char *copy = text_copy(query != NULL ? query : "");
    *value = NULL;
    for (char *rest = copy, *pair; (pair = strsep(&rest, "&")) != NULL;) {
        if (strcmp(strsep(&pair, "="), name) != 0 || pair == NULL || pair[0] == '\0')
            continue;
        if (strstr(pair, "%00") != NULL)
            return error_set(err, ERROR_INVALID, "%s must not hold NUL", name);
        *value = memory_check(evhttp_uridecode(pair, 1, NULL));
        break;
    }
    return true;
}
