#include "gateway/api/unsupported.h"

bool unsupported_handle(void *arg, struct http_request *request, struct error *err)
{
    const char *advice = strstr(request->path, "templates") != NULL
                             ? "templates.md in the manual lists the calls for templates"
                             : "reference/gateway.md in the manual lists the calls that it has";
    return error_set(err, ERROR_UNSUPPORTED, "this gateway does not offer %s %.200s; %s",
                     request->method_name, request->path, advice);
}
