/*
 * The JSON by which the control plane describes a sandbox to clients, in the shapes of E2B's API.
 * Each function appends one JSON value to `json`. `domain` is that of previews.
 */
#pragma once

#include "gateway/sandboxes/sandbox.h"

/* The SDKs enable features by the version of E2B's envd. This is the lowest that enables all. */
#define ENVD_VERSION "0.6.4"

/* Appends the reply to a create or a connect: the sandbox's identity, and its secret tokens. */
void view_sandbox_connection(struct buffer *json, const struct sandbox_record *record,
                             const char *domain);

/* Appends the sandbox's identity, state, times, limits and settings, without tokens. */
void view_sandbox_info(struct buffer *json, const struct sandbox_record *record,
                       const char *domain);

/* Appends up to `limit` lines of the sandbox's log, from that time on. */
void view_sandbox_logs(struct buffer *json, const struct sandbox_record *record, long start_unix_ms,
                       long limit);

/* Appends the newest sample. The sandbox must have one. */
void view_sandbox_latest_sample(struct buffer *json, const struct sandbox *sandbox);

/* Appends an array of the samples taken from `start_s` to `end_s` inclusive, in Unix seconds. */
void view_sandbox_metrics(struct buffer *json, const struct sandbox *sandbox, long start_s,
                          long end_s);
