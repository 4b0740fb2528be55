#include "gateway/templates/image_template.h"

#include "gateway/isolation/paths.h"
#include "gateway/templates/etc.h"
#include "gateway/templates/registries.h"
#include "gateway/templates/skeleton.h"
#include "gateway/templates/variables.h"
#include "support/memory.h"

#include <sys/stat.h>

/*
 * The image's ENV overrides these. A sandbox is disposable, so pip may change the system's Python.
 */
static const char *const default_variables[] = {
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG=C.UTF-8",
    "PIP_BREAK_SYSTEM_PACKAGES=1",
    "PIP_ROOT_USER_ACTION=ignore",
    "E2B_SANDBOX=true",
    NULL,
};

bool image_template_prepare(struct host *host, struct sandbox_template *template,
                            bool logs_warnings, struct error *err)
{
    if (template->writable_folders.count > 0)
        return error_set(err, ERROR_INVALID,
                         "--share-writable needs host templates, since an image's users have other "
                         "ids than the host's");
    template->etc_directory = text_format("%s/etc-XXXXXX", host->directory);
    if (mkdtemp(template->etc_directory) == NULL || chmod(template->etc_directory, 0755) < 0)
        return error_errno(err, "cannot make %s", template->etc_directory);

    /* A sandbox links to this directory only if it exists, and trust.h's files may come later. */
    if (!etc_write(template->etc_directory, ETC_CERTIFICATES_NAME "/" ETC_EMPTY_NAME, span_of(""),
                   err))
        return false;
    list_add_all(&template->visible_paths, &template->folders);
    const struct registries_spec spec = {.template = template,
                                         .warnings = logs_warnings ? &host->logged_warnings : NULL};
    if (!registries_prepare(spec, &template->registry_variables, &template->hidden_files, err))
        return false;
    AUTO(freep) char *npm_file = text_format("%s/" ETC_NPM_NAME, template->etc_directory);
    if (access(npm_file, F_OK) == 0)
        LIST_ADD(&template->registry_variables,
                 "NPM_CONFIG_GLOBALCONFIG=" IMAGE_ETC_PATH "/" ETC_NPM_NAME);

    if (template->files == NULL)
        return true;
    template->files_copy = text_format("%s.files", template->etc_directory);
    return skeleton_copy_files(template->files, template->files_copy, err);
}

/* `assignments` may be NULL. */
static void assign_each(json_t *environment, const char *const *assignments)
{
    for (; assignments != NULL && *assignments != NULL; assignments++) {
        size_t name_size = strcspn(*assignments, "=");
        json_object_setn_new(environment, *assignments, name_size,
                             json_string(*assignments + name_size + 1));
    }
}

json_t *image_template_environment(const struct sandbox_template *template, json_t *config)
{
    json_t *environment = json_object();
    assign_each(environment, default_variables);
    assign_each(environment, (const char *const *)template->registry_variables.items);

    /* An image that has cellrun in it must not configure our server. */
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(config, "variables"), name, value)
        if (!text_starts_with(name, "CELLRUN_"))
            json_object_set(environment, name, value);

    AUTO(list_free) struct list own = {0};
    list_add(&own, text_format("E2B_TEMPLATE_ID=%s",
                               template->id != NULL ? template->id : template->names.items[0]));
    variables_add_with_path(&own, &template->variables,
                            json_string_value(json_object_get(environment, "PATH")));
    assign_each(environment, (const char *const *)own.items);
    return environment;
}
