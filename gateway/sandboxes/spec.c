#include "gateway/sandboxes/spec.h"

#include "support/memory.h"

struct sandbox_spec sandbox_spec_copy(const struct sandbox_spec *spec)
{
    struct sandbox_spec copy = *spec;
    if (spec->template_name != NULL)
        copy.template_name = text_copy(spec->template_name);
    if (spec->idempotency_key != NULL)
        copy.idempotency_key = text_copy(spec->idempotency_key);
    json_incref(copy.metadata);
    json_incref(copy.variables);
    return copy;
}

void sandbox_spec_free(struct sandbox_spec *spec)
{
    free(spec->idempotency_key);
    free(spec->template_name);
    json_decref(spec->metadata);
    json_decref(spec->variables);
}
