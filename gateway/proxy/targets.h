/*
 * The sandboxes that take traffic: the running ones, and the paused ones that have auto-resume. The
 * proxy checks a request's tokens against a sandbox's record, and only then may wake the sandbox.
 */
#pragma once

#include "gateway/proxy/proxy.h"

/* Returns NULL if no sandbox with that id takes traffic. */
const struct sandbox_record *targets_find(const struct proxy *proxy, const char *id);

/* Answers a request for a sandbox that targets_find has not found. */
void targets_reply_missing(const struct proxy *proxy, const char *id, struct http_request *request);

/* Iterates over them. Pass NULL to get the first. Returns NULL at the end. */
const struct sandbox_record *targets_next(const struct proxy *proxy,
                                          const struct sandbox_record *after);

/* Sends a request to a live sandbox, and answers it later. */
typedef void target_forwarder(const struct proxy *proxy, const struct sandbox *sandbox,
                              struct http_request *request);

/* Calls `forward` once the sandbox runs, which may be at once. Otherwise answers the request. */
void targets_wake(const struct proxy *proxy, const struct sandbox_record *record,
                  struct http_request *request, target_forwarder *forward);
