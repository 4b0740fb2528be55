/* The job that makes one request of a context's kernel, and passes on the reply. */
#pragma once

#include "server/contexts/context.h"

/* Gets the content of the reply, or else an error. */
typedef void inquiry_answered(void *arg, struct span reply, const struct error *err);

/* `type` is static, and the content is copied. The request is interrupted if it takes too long. */
void inquiry_submit(struct context *context, const char *type, struct span content,
                    inquiry_answered *answered, void *arg);
