/* What api.c and sessions.c share. */
#pragma once

#include "common/jupyter/api.h"

void jupyter_emit_kernel(struct buffer *out, const struct jupyter_kernel *kernel);

/* Parses a request's body, which may be empty. The caller releases *body. */
MUST_USE bool jupyter_parse_body(const struct http_request *request, json_t **body,
                                 struct error *err);

/*
 * Sets *listed to the kernelspec's name as it is listed, which the caller frees. `given` may be
 * NULL for the default. Fails with ERROR_UNSUPPORTED if there is no such kernelspec.
 */
MUST_USE bool jupyter_find_kernelspec(const struct jupyter_api *api, const char *given,
                                      char **listed, struct error *err);

extern const struct http_route jupyter_session_routes[];
