#include "gateway/sandboxes/spec.h"

#include "support/memory.h"

#include <string.h>

static char *copy_unless_null(const char *text)
{
    return text != NULL ? text_copy(text) : NULL;
}

struct sandbox_spec sandbox_spec_copy(const struct sandbox_spec *spec)
{
    struct sandbox_spec copy = *spec;
    copy.template_name = copy_unless_null(spec->template_name);
    copy.idempotency_key = copy_unless_null(spec->idempotency_key);
    copy.ports.host_mask = copy_unless_null(spec->ports.host_mask);
    json_incref(copy.metadata);
    json_incref(copy.variables);
    return copy;
}

/* Compares two JSON objects. NULL counts as an empty object. */
static bool have_same_members(const json_t *a, const json_t *b)
{
    return (json_object_size(a) == 0 && json_object_size(b) == 0) || json_equal(a, b);
}

static bool have_same_port_settings(const struct port_settings *a, const struct port_settings *b)
{
    if (a->needs_token != b->needs_token || a->hides_loopback != b->hides_loopback)
        return false;
    if (a->host_mask == NULL || b->host_mask == NULL)
        return a->host_mask == b->host_mask;
    return strcmp(a->host_mask, b->host_mask) == 0;
}

bool sandbox_spec_equals(const struct sandbox_spec *a, const struct sandbox_spec *b)
{
    return a->template == b->template && a->timeout_s == b->timeout_s &&
           a->memory_mb == b->memory_mb && a->cpu_count == b->cpu_count &&
           a->is_offline == b->is_offline && have_same_port_settings(&a->ports, &b->ports) &&
           have_same_members(a->metadata, b->metadata) &&
           have_same_members(a->variables, b->variables);
}

void sandbox_spec_free(struct sandbox_spec *spec)
{
    free(spec->idempotency_key);
    free(spec->template_name);
    free(spec->ports.host_mask);
    json_decref(spec->metadata);
    json_decref(spec->variables);
}
