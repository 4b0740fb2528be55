#include "gateway/templates/catalog.h"

#include "gateway/storage/images.h"
#include "gateway/templates/image_template.h"
#include "gateway/templates/sizes.h"
#include "protocol/document.h"
#include "support/log.h"
#include "support/memory.h"

void catalog_free(struct catalog *catalog)
{
    template_free(&catalog->shared);
}

bool catalog_prepare_image(struct catalog *catalog, struct sandbox_template *template,
                           struct error *err)
{
    struct image image = {0};
    bool is_found = planner_check_images(catalog->planner, err) &&
                    image_find(catalog->planner->store, template->image, &image, err);
    template->layer = image.layer;
    template->config = image.config;
    return is_found && image_template_prepare(catalog->planner->host, template, true, err);
}

bool catalog_existing_store(struct catalog *catalog, struct store **store, struct error *err)
{
    struct planner *planner = catalog->planner;
    bool is_usable = planner->store != NULL || !store_exists(planner->state_dir) ||
                     planner_open_store(planner, err);
    *store = planner->store;
    return is_usable;
}

bool catalog_find(struct catalog *catalog, const char *name,
                  const struct sandbox_template **configured, char **build_id, struct error *err)
{
    *build_id = NULL;
    struct error unknown;
    if (templates_find(catalog->configured, name, configured, &unknown))
        return true;
    struct store *store;
    if (!catalog_existing_store(catalog, &store, err))
        return false;
    if (records_find_build(store, name, build_id, err))
        return true;
    if (err->kind != ERROR_NOT_FOUND)
        return false;
    AUTO(freep) char *template_id = NULL;
    if (records_find_template(store, name, &template_id, err))
        return error_set(err, ERROR_NOT_FOUND, "the template %.200s has no finished build with %s",
                         name, strchr(name, ':') != NULL ? "that tag" : "the tag \"default\"");
    return error_set(err, ERROR_NOT_FOUND, "%s%s", unknown.text,
                     store != NULL ? ", and those that Template.list shows" : "");
}

/* Built templates. */

const struct sandbox_template *catalog_base(const struct catalog *catalog)
{
    const struct sandbox_template *base = NULL;
    struct error impossible;
    if (!templates_find(catalog->configured, "base", &base, &impossible))
        abort();
    return base;
}

int catalog_built_disk_mb(const struct catalog *catalog)
{
    const struct sandbox_template *base = catalog_base(catalog);
    return base->has_default_disk_mb ? TEMPLATE_DEFAULT_DISK_MB : base->disk_mb;
}

static void inherit_from_base(const struct catalog *catalog, const char *name,
                              struct sandbox_template *template)
{
    const struct sandbox_template *base = catalog_base(catalog);
    *template = (struct sandbox_template){
        .image = text_copy(name),
        .python = text_copy(base->python),
        .limits = base->limits,
        .disk_mb = catalog_built_disk_mb(catalog),
        .pool_size = base->pool_size,
        .has_files_on_disk = true,
        .allowed_range_count = base->allowed_range_count,
        .network = json_incref(base->network),
    };
    LIST_ADD(&template->names, name);
    list_add_all(&template->variables, &base->variables);
    list_add_all(&template->hidden_files, &base->hidden_files);
    memcpy(template->allowed_ranges, base->allowed_ranges, sizeof base->allowed_ranges);
}

static bool prepare_shared(struct catalog *catalog, struct error *err)
{
    if (catalog->shared.etc_directory != NULL)
        return true;
    struct sandbox_template shared;
    inherit_from_base(catalog, "unnamed", &shared);
    shared.pool_size = 0;
    if (!planner_check_images(catalog->planner, err) ||
        !image_template_prepare(catalog->planner->host, &shared, false, err)) {
        template_free(&shared);
        return false;
    }
    catalog->shared = shared;
    return true;
}

bool catalog_unnamed_template(struct catalog *catalog, const struct sandbox_template **template,
                              struct error *err)
{
    *template = &catalog->shared;
    return prepare_shared(catalog, err);
}

bool catalog_load(struct catalog *catalog, const char *build_id, struct sandbox_template *template,
                  struct error *err)
{
    AUTO(build_record_free) struct build_record record = {0};
    if (!prepare_shared(catalog, err) ||
        !records_read_build(catalog->planner->store, build_id, &record, err))
        return false;
    if (record.description[0] != '\0' && strcmp(record.config, "{}") == 0)
        return error_set(
            err, ERROR_INVALID,
            "the snapshot %s is of a sandbox that uses the host's files, so nothing can "
            "be built on it",
            record.name);
    inherit_from_base(catalog, record.name, template);
    template->id = text_copy(record.template_id);
    template->build_id = text_copy(build_id);
    template->etc_directory = text_copy(catalog->shared.etc_directory);
    list_add_all(&template->registry_variables, &catalog->shared.registry_variables);
    template->limits = sizes_lower(template->limits, record.memory_mb, record.cpu_count,
                                   catalog->planner->host->cgroup_root);
    if (record.layer_id[0] == '\0')
        return true;
    return document_parse(span_of(record.config), &template->config, err) &&
           layer_acquire(catalog->planner->store, record.layer_id, &template->layer, err);
}

void catalog_collect_layers(struct catalog *catalog)
{
    struct error err;
    if (!layers_collect(catalog->planner->store, &(size_t){0}, &err))
        log_line("%s", err.text);
}
