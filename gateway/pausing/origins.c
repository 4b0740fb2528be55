#include "gateway/pausing/origins.h"

#include "protocol/document.h"
#include "support/memory.h"

json_t *origins_describe(const struct sandbox *sandbox, json_t *contexts)
{
    const struct sandbox_spec *spec = &sandbox->record.spec;
    const struct sandbox_template *template = sandbox->kind.template;
    json_t *name = json_incref(json_object_get(spec->origin.description, "template"));
    if (name == NULL && template->build_id != NULL)
        name = json_sprintf("%s:%s", template->id, template->build_id);
    else if (name == NULL)
        name = json_string(template->names.items[0]);
    return memory_check(json_pack("{so sO* sO* sO* si si}", "template", name, "config",
                                  sandbox_config(sandbox), "contexts", contexts, "variables",
                                  spec->variables, "memory_mb", spec->memory_mb, "cpu_count",
                                  spec->cpu_count));
}

static bool find_template(struct sandbox_pool *pool, const json_t *description,
                          const struct sandbox_template **template, struct error *err)
{
    const char *name = document_text(json_object_get(description, "template"));
    bool has_image = json_object_get(description, "config") != NULL;
    if (name != NULL && sandbox_pool_find_template(pool, name, template, err) &&
        ((*template)->image != NULL) == has_image)
        return true;
    return sandbox_pool_find_substitute(pool, has_image, template, err);
}

bool origins_apply(struct sandbox_pool *pool, struct origin_source source,
                   struct sandbox_spec *spec, struct error *err)
{
    sandbox_origin_free(&spec->origin);
    spec->origin.layer_id = text_copy(source.layer_id);
    spec->origin.description = json_incref(source.description);
    json_t *contexts = json_object_get(source.description, "contexts");
    if (contexts != NULL && source.notice != NULL)
        spec->origin.restore_request = json_pack("{sO ss sb}", "contexts", contexts, "notice",
                                                 source.notice, "reseeds", source.reseeds);
    else if (source.notice != NULL)
        spec->origin.restore_request =
            json_pack("{s[{sb}] ss}", "contexts", "is_default", true, "notice",
                      "only this sandbox's files were saved, so it has no earlier Python state or "
                      "running commands");
    return find_template(pool, source.description, &spec->template, err);
}

/* The create call's own variables and sizes override those of the snapshot's sandbox. */
static void inherit_settings(const json_t *description, struct sandbox_spec *spec)
{
    json_t *variables = json_copy(json_object_get(description, "variables"));
    if (variables != NULL) {
        json_object_update_new(variables, spec->variables);
        spec->variables = variables;
    }
    if (spec->memory_mb == 0)
        spec->memory_mb = (int)json_number_value(json_object_get(description, "memory_mb"));
    if (spec->cpu_count == 0)
        spec->cpu_count = (int)json_number_value(json_object_get(description, "cpu_count"));
}

static bool apply_snapshot(struct sandbox_pool *pool, const struct build_record *build,
                           struct sandbox_spec *spec, struct error *err)
{
    json_auto_t *description = NULL;
    if (!document_parse(span_of(build->description), &description, err))
        return false;
    inherit_settings(description, spec);
    const struct origin_source source = {
        .layer_id = build->layer_id,
        .description = description,
        .notice = ORIGINS_COPY_NOTICE,
        .reseeds = true,
    };
    return origins_apply(pool, source, spec, err);
}

bool origins_resolve(struct sandbox_pool *pool, struct catalog *catalog, struct sandbox_spec *spec,
                     struct error *err)
{
    AUTO(freep) char *build_id = NULL;
    if (!catalog_find(catalog, spec->template_name, &spec->template, &build_id, err))
        return false;
    AUTO(build_record_free) struct build_record build = {0};
    if (build_id != NULL && !records_read_build(catalog->planner->store, build_id, &build, err))
        return false;
    spec->template_id = text_copy(build_id != NULL ? build.template_id : spec->template_name);
    spec->alias = text_copy(build_id != NULL ? build.name : spec->template_name);
    if (build_id == NULL)
        return true;
    if (build.description[0] != '\0')
        return apply_snapshot(pool, &build, spec, err);
    return sandbox_pool_find_template(pool, spec->template_name, &spec->template, err);
}
