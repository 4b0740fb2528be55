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
    copy.template_id = copy_unless_null(spec->template_id);
    copy.alias = copy_unless_null(spec->alias);
    copy.origin.layer_id = copy_unless_null(spec->origin.layer_id);
    json_incref(copy.origin.description);
    json_incref(copy.origin.restore_request);
    json_incref(copy.volume_mounts);
    json_incref(copy.metadata);
    json_incref(copy.variables);
    json_incref(copy.network);
    return copy;
}

/* Compares two JSON objects. NULL counts as an empty object. */
static bool have_same_members(const json_t *a, const json_t *b)
{
    return (json_object_size(a) == 0 && json_object_size(b) == 0) || json_equal(a, b);
}

static bool is_same_text(const char *a, const char *b)
{
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

static bool have_same_port_settings(const struct port_settings *a, const struct port_settings *b)
{
    if (a->needs_token != b->needs_token || a->hides_loopback != b->hides_loopback)
        return false;
    return is_same_text(a->host_mask, b->host_mask);
}

static bool have_same_pause_settings(const struct pause_settings *a, const struct pause_settings *b)
{
    return a->at_expiry == b->at_expiry &&
           a->at_expiry_is_files_only == b->at_expiry_is_files_only &&
           a->resumes_on_traffic == b->resumes_on_traffic && a->retention_s == b->retention_s;
}

/* Two names may lead to one configured template, and then their ids differ. */
static bool have_same_template(const struct sandbox_spec *a, const struct sandbox_spec *b)
{
    bool are_plain = a->origin.layer_id == NULL && b->origin.layer_id == NULL;
    if (are_plain && a->template != NULL && b->template != NULL)
        return a->template == b->template;
    return is_same_text(a->template_id, b->template_id);
}

bool sandbox_spec_equals(const struct sandbox_spec *a, const struct sandbox_spec *b)
{
    bool has_same_volumes =
        a->volume_mounts == b->volume_mounts || json_equal(a->volume_mounts, b->volume_mounts);
    return have_same_template(a, b) && has_same_volumes &&
           have_same_pause_settings(&a->pause, &b->pause) && a->timeout_s == b->timeout_s &&
           a->memory_mb == b->memory_mb && a->cpu_count == b->cpu_count &&
           a->is_offline == b->is_offline && have_same_port_settings(&a->ports, &b->ports) &&
           have_same_members(a->network, b->network) &&
           have_same_members(a->metadata, b->metadata) &&
           have_same_members(a->variables, b->variables);
}

void sandbox_origin_free(struct sandbox_origin *origin)
{
    free(origin->layer_id);
    json_decref(origin->description);
    json_decref(origin->restore_request);
    *origin = (struct sandbox_origin){0};
}

void sandbox_spec_free(struct sandbox_spec *spec)
{
    sandbox_origin_free(&spec->origin);
    free(spec->template_id);
    free(spec->alias);
    json_decref(spec->volume_mounts);
    free(spec->idempotency_key);
    free(spec->template_name);
    free(spec->ports.host_mask);
    json_decref(spec->metadata);
    json_decref(spec->variables);
    json_decref(spec->network);
}
