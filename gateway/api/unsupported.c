#include "gateway/api/unsupported.h"

#include <fnmatch.h>

/* The first row whose pattern matches the path applies. */
static const struct {
    const char *pattern;
    const char *advice;
} alternatives[] = {
    {"*/sandboxes/*/pause*",
     "keep the sandbox running with set_timeout, or copy its files out with "
     "files.read before it ends"},
    {"*/sandboxes/*/resume*", "sandboxes are never paused, so use connect"},
    {"*/sandboxes/*/refreshes*", "use set_timeout"},
    {"*/sandboxes/*/fork*",
     "fork a Python context inside the sandbox with POST /contexts/{id}/fork"},
    {"*/sandboxes/*/network*", "choose at create, with allow_internet_access or a template's "
                               "`allowed_networks`"},
    {"*/sandboxes/*/logs*", "read a command's output from its handle, or see the gateway's log"},
    {"*/snapshots*", "start sandboxes with the same files through a template's `files`"},
    {"/volume*", UNSUPPORTED_VOLUMES_ADVICE},
    {"/secrets*", "pass the value in `envs`, at create or in a template"},
    {"*templates*", "images.md in the manual lists the calls for templates"},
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
