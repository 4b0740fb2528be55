/*
 * Formats the bodies of the responses that are not streamed, for the handlers in routes.c. Each
 * function appends one whole body to `out`. All but the metrics are JSON, as docs/openapi.yaml
 * describes.
 */
#pragma once

#include "server/contexts/registry.h"

/* Appends a context as E2B's SDKs know it: its id, language and cwd. */
void view_context(struct buffer *out, const struct context *context);

/* Appends what view_context does, plus the context's state, resource usage and limits. */
void view_context_details(struct buffer *out, const struct context *context);

/* Appends an array of all open contexts, oldest first, each as view_context gives it. */
void view_contexts(struct buffer *out, const struct registry *registry);

/* Appends an array of the known languages. One that is not available comes with the reason. */
void view_languages(struct buffer *out, struct installation installation);

/* Appends the matches and their cursor range, from the content of a kernel's complete_reply. */
void view_completions(struct buffer *out, struct span reply);

/* Appends whether the name was found and its help text, from the content of an inspect_reply. */
void view_inspection(struct buffer *out, struct span reply);

/* Updates the gauges for contexts and memory, and appends all metrics in Prometheus's format. */
void view_metrics(struct buffer *out, const struct registry *registry);

/* Appends the limits, as body_read_limits reads them. */
void view_limits(struct buffer *out, struct limits limits);

/* Appends what view_context does, and the names that the kernel's `report` says were left out. */
void view_restored_context(struct buffer *out, const struct context *context, struct span report);

/*
 * Appends an execution, with its open tool calls if `has_calls`. `events_url` is NULL if it keeps
 * no events.
 */
void view_execution(struct buffer *out, const struct execution *execution, const char *events_url,
                    bool has_calls);
