/*
 * Sends one Jupyter request to a context's kernel and hands back the reply, ignoring any output.
 * Front ends use this for complete_request and inspect_request, and `cellrun doctor` for its test
 * cell. The request waits in the context's queue like any other job (job.h).
 */
#pragma once

#include "server/contexts/context.h"

/*
 * Receives the content of the kernel's reply, which is valid only during the call. If no reply
 * came, `reply` is empty and `err` says why; otherwise `err` is NULL.
 */
typedef void introspection_callback(void *arg, struct span reply, const struct error *err);

/*
 * Queues a request whose msg_type is `type`, which must be a static string. Copies `content`.
 * Later, `callback` is called exactly once. A request that runs for 30 seconds is interrupted.
 * Returns the job, which context_withdraw_job accepts until the callback.
 */
struct job *introspection_submit(struct context *context, const char *type, struct span content,
                                 introspection_callback *callback, void *arg);

/* Like introspection_submit, but takes the memory of `content`, and leaves that buffer empty. */
struct job *introspection_submit_buffer(struct context *context, const char *type,
                                        struct buffer *content, introspection_callback *callback,
                                        void *arg);
