/* The base of a build: a stored image, an image in a registry, or another template. */
#include "gateway/builds/build.h"

#include "gateway/storage/images.h"
#include "protocol/emit.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/system.h"

static bool start_from(struct build *build, const struct layer *layer, const json_t *config,
                       struct error *err)
{
    build->template.config = memory_check(json_deep_copy(config));
    return layer_acquire(build_store(build), layer_id(layer), &build->template.layer, err);
}

static bool start_from_template(struct build *build, const char *name, struct error *err)
{
    struct catalog *catalog = build->settings->catalog;
    const struct sandbox_template *base;
    AUTO(freep) char *build_id = NULL;
    AUTO(template_free) struct sandbox_template built = {0};
    if (!catalog_find(catalog, name, &base, &build_id, err))
        return false;
    if (build_id != NULL) {
        if (!catalog_load(catalog, build_id, &built, err))
            return false;
        base = &built;
    }
    if (base->image == NULL)
        return error_set(err, ERROR_INVALID,
                         "the template %s uses the host's files, so nothing can be built on it; "
                         "build from an image, or start the gateway with --image",
                         name);
    build_log_add(&build->log, "info", "FROM TEMPLATE %s", name);
    return start_from(build, &base->layer, base->config, err);
}

bool build_base_find(struct build *build, bool has_pulled, struct error *err)
{
    const struct build_request *request = &build->request;
    if (request->from_template != NULL)
        return start_from_template(build, request->from_template, err);

    AUTO(image_free) struct image image = {0};
    if (!image_find(build_store(build), request->from_image, &image, err)) {
        if (has_pulled || err->kind != ERROR_NOT_FOUND)
            return false;
        bool has_own_base = catalog_base(build->settings->catalog)->image != NULL;
        if (has_own_base && strcmp(request->from_image, BUILD_DEFAULT_IMAGE) == 0)
            return start_from_template(build, "base", err);
        return true;
    }
    if (image.is_pulled && request->is_forced && !has_pulled)
        return true;
    build_log_add(&build->log, "info", "FROM %s", request->from_image);
    return start_from(build, &image.layer, image.config, err);
}

/* The credentials go in a file that skopeo reads, because `ps` would show an argument. */
static bool write_credentials(struct build *build, struct list *variables, struct error *err)
{
    AUTO(freep) char *registry = image_registry(build->request.from_image);
    AUTO(buffer_free) struct buffer json = {0};
    emit_begin_object(&json);
    emit_key(&json, "auths");
    emit_begin_object(&json);
    emit_key(&json, registry);
    emit_begin_object(&json);
    emit_key(&json, "auth");
    emit_base64(&json, span_of(build->request.credentials));
    emit_end_object(&json);
    emit_end_object(&json);
    emit_end_object(&json);

    build->scratch_path = store_scratch_path(build_store(build));
    if (!files_write(build->scratch_path, buffer_span(&json), 0600))
        return error_errno(err, "cannot write %s", build->scratch_path);
    list_add(variables, text_format("REGISTRY_AUTH_FILE=%s", build->scratch_path));
    return true;
}

bool build_base_pull(struct build *build, struct error *err)
{
    build_log_add(&build->log, "info", "Pulling %s", build->request.from_image);
    AUTO(list_free) struct list variables = {0};
    if (build->request.credentials != NULL && !write_credentials(build, &variables, err))
        return false;
    AUTO(list_free) struct list argv = {0};
    list_add(&argv, system_beside_executable("cellrun-manage"));
    LIST_ADD(&argv, "images");
    list_add(&argv, text_format("--state-dir=%s", build_store(build)->state_dir));
    list_add(&argv, text_format("--max-image-mb=%d", build->settings->max_image_mb));
    LIST_ADD(&argv, "pull", build->request.from_image);
    return build_run_program(build,
                             (struct spawn_plan){.argv = argv.items, .variables = &variables}, err);
}
