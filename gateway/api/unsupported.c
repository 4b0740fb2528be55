#include "gateway/api/unsupported.h"

#include <fnmatch.h>

/* The first row whose pattern matches the path applies. */
static const struct {
    const char *pattern;
    const char *advice;
} alternatives[] = {
    {"*/sandboxes/*/network*", "choose at create, with allow_internet_access or a template's "
                               "`allowed_networks`"},
    {"/secrets*", "pass the value in `envs`, at create or in a template"},
    {"*templates*", "templates.md in the manual lists the calls for templates"},
};

static const char *advice_for(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(alternatives); i++)
        if (fnmatch(alternatives[i].pattern, path, 0) == 0)
            return alternatives[i].advice;
    return "gateway.md in the manual lists the calls that it has";
}

bool unsupported_handle(void *arg, struct http_request *request, struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED, "this gateway does not offer %s %.200s; %s",
                     request->method_name, request->path, advice_for(request->path));
}
