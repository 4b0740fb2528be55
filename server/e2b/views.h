/* The answers that are sent whole. Each function appends one. */
#pragma once

#include "server/contexts/registry.h"

void view_context(struct buffer *out, const struct context *context);
void view_context_in_full(struct buffer *out, const struct context *context);
void view_contexts(struct buffer *out, const struct registry *registry);
void view_languages(struct buffer *out, struct installation installation);

/* From the content of a kernel's reply. */
void view_completions(struct buffer *out, struct span reply);
void view_inspection(struct buffer *out, struct span reply);

/* In Prometheus's format. */
void view_metrics(struct buffer *out, const struct registry *registry);
