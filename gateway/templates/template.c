#include "gateway/templates/template.h"

#include "gateway/network/policy.h"
#include "gateway/storage/images.h"
#include "gateway/templates/sizes.h"
#include "gateway/templates/trust.h"
#include "protocol/document.h"
#include "support/memory.h"
#include "support/system.h"

#include <arpa/inet.h>
#include <libgen.h>

static const char *const default_names[] = {"code-interpreter-v1", "base"};

/* What the functions that read a template's settings work on. */
struct reader {
    struct sandbox_template *template;
    const char *directory; /* where relative paths start */
};

/* Reading values. */

/* Appends a string, or each string of an array, to `strings`, without surrounding white space. */
static bool read_strings(const json_t *value, struct list *strings, struct error *err)
{
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < count; i++) {
        const char *text = document_text(json_is_array(value) ? json_array_get(value, i) : value);
        if (text == NULL)
            return error_set(err, ERROR_INVALID, "must be a string, or an array of strings");
        struct span trimmed = span_trim(span_of(text));
        list_add(strings, memory_check(strndup(trimmed.data, trimmed.size)));
    }
    return true;
}

static bool read_count(const json_t *value, int minimum, int *count, struct error *err)
{
    double number = json_number_value(value);
    if (!json_is_number(value) || number < minimum || number > LIMITS_MAX_COUNT ||
        number != (int)number)
        return error_set(err, ERROR_INVALID, "must be a whole number from %d to %d", minimum,
                         LIMITS_MAX_COUNT);
    *count = (int)number;
    return true;
}

/* Sets *path, which the caller frees, to the real path of the directory that `given` names. */
static bool resolve_directory(const struct reader *reader, const char *given, char **path,
                              struct error *err)
{
    if (given[0] == '\0')
        return error_set(err, ERROR_INVALID, "a path is empty");
    AUTO(freep) char *absolute = system_expand_path(given, reader->directory);
    if (!system_can_enter(absolute))
        return error_errno(err, "cannot use %s", absolute);
    *path = memory_check(realpath(absolute, NULL));
    return true;
}

/* Reading one setting of a template. */

static bool read_python(const struct reader *reader, json_t *value, struct error *err)
{
    const char *given = document_text(value);
    if (given == NULL)
        return error_set(err, ERROR_INVALID, "must be a string");
    bool is_path = strchr(given, '/') != NULL;
    AUTO(freep)
    char *name = is_path ? system_expand_path(given, reader->directory) : text_copy(given);
    free(reader->template->python);
    reader->template->python = system_find_program(name);
    if (reader->template->python == NULL)
        return error_set(err, ERROR_INVALID, "%s is not a program that can be run", name);
    return true;
}

/* One string may name several modules, with commas or white space between, as --preload does. */
static bool read_preload(const struct reader *reader, json_t *value, struct error *err)
{
    AUTO(list_free) struct list given = {0};
    if (!read_strings(value, &given, err))
        return false;
    list_free(&reader->template->preload);
    for (size_t i = 0; i < given.count; i++) {
        char *rest = given.items[i];
        while (rest != NULL) {
            const char *name = strsep(&rest, ", \t\r\n");
            if (name[0] != '\0')
                LIST_ADD(&reader->template->preload, name);
        }
    }
    return true;
}

static bool read_variables(const struct reader *reader, json_t *value, struct error *err)
{
    if (!document_check_variables(value, err))
        return false;
    document_list_variables(value, &reader->template->variables);
    return true;
}

static bool read_folders(const struct reader *reader, json_t *value, struct error *err)
{
    AUTO(list_free) struct list given = {0};
    if (!read_strings(value, &given, err))
        return false;
    for (size_t i = 0; i < given.count; i++) {
        char *path;
        if (!resolve_directory(reader, given.items[i], &path, err))
            return false;
        list_add(&reader->template->folders, path);
    }
    return true;
}

static bool read_files(const struct reader *reader, json_t *value, struct error *err)
{
    const char *given = document_text(value);
    if (given == NULL)
        return error_set(err, ERROR_INVALID, "must be the path of a directory");
    free(reader->template->files);
    reader->template->files = NULL;
    return resolve_directory(reader, given, &reader->template->files, err);
}

static bool read_allowed_networks(const struct reader *reader, json_t *value, struct error *err)
{
    AUTO(list_free) struct list given = {0};
    if (!read_strings(value, &given, err))
        return false;
    if (given.count > TEMPLATE_MAX_ALLOWED_RANGES)
        return error_set(err, ERROR_INVALID, "may have %d ranges at most",
                         TEMPLATE_MAX_ALLOWED_RANGES);
    reader->template->allowed_range_count = given.count;
    for (size_t i = 0; i < given.count; i++)
        if (!ipv4_range_parse(given.items[i], &reader->template->allowed_ranges[i]))
            return error_set(err, ERROR_INVALID,
                             "\"%s\" is not an IPv4 address or a range such as 10.1.0.0/16",
                             given.items[i]);
    return true;
}

static bool read_network(const struct reader *reader, json_t *value, struct error *err)
{
    return policy_read(value, false, &reader->template->network, err);
}

static bool read_memory(const struct reader *reader, json_t *value, struct error *err)
{
    return read_count(value, 0, &reader->template->limits.memory_mb, err);
}

static bool read_processes(const struct reader *reader, json_t *value, struct error *err)
{
    return read_count(value, 0, &reader->template->limits.processes, err);
}

static bool read_cpus(const struct reader *reader, json_t *value, struct error *err)
{
    if (!json_is_number(value) || !limits_cpus_are_valid(json_number_value(value)))
        return error_set(err, ERROR_INVALID, "must be " LIMITS_CPUS_RANGE);
    reader->template->limits.cpus = json_number_value(value);
    return true;
}

static bool read_disk(const struct reader *reader, json_t *value, struct error *err)
{
    return read_count(value, 1, &reader->template->disk_mb, err);
}

static bool read_pool_size(const struct reader *reader, json_t *value, struct error *err)
{
    return read_count(value, 0, &reader->template->pool_size, err);
}

static bool read_flag(const json_t *value, bool *flag, struct error *err)
{
    if (!json_is_boolean(value))
        return error_set(err, ERROR_INVALID, "must be true or false");
    *flag = json_is_true(value);
    return true;
}

static bool read_shared_fork_server(const struct reader *reader, json_t *value, struct error *err)
{
    return read_flag(value, &reader->template->has_shared_fork_server, err);
}

static bool read_files_on_disk(const struct reader *reader, json_t *value, struct error *err)
{
    return read_flag(value, &reader->template->has_files_on_disk, err);
}

static bool read_image(const struct reader *reader, json_t *value, struct error *err)
{
    const char *given = document_text(value);
    if (given == NULL)
        return error_set(err, ERROR_INVALID, "must be the name of an image");
    text_replace(&reader->template->image, NULL);
    return image_parse_name(given, &reader->template->image, err);
}

static const struct {
    const char *name;
    bool (*read)(const struct reader *reader, json_t *value, struct error *err);
} known_settings[] = {
    {"python", read_python},       {"preload", read_preload},
    {"envs", read_variables},      {"folders", read_folders},
    {"files", read_files},         {"memory_mb", read_memory},
    {"processes", read_processes}, {"cpus", read_cpus},
    {"disk_mb", read_disk},        {"allowed_networks", read_allowed_networks},
    {"pool", read_pool_size},      {"shared_fork_server", read_shared_fork_server},
    {"image", read_image},         {"files_on_disk", read_files_on_disk},
    {"network", read_network},
};

/* Reads the setting `name`, in any letter case. A null value leaves the default in place. */
static bool read_setting(const struct reader *reader, const char *name, json_t *value,
                         struct error *err)
{
    AUTO(freep) char *normalized = text_normalize(name);
    for (size_t i = 0; i < COUNT_OF(known_settings); i++) {
        if (strcmp(normalized, known_settings[i].name) != 0)
            continue;
        if (json_is_null(value))
            return true;
        if (!known_settings[i].read(reader, value, err))
            return error_wrap(err, "%s", name);
        return true;
    }

    AUTO(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(known_settings); i++)
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", known_settings[i].name);
    return error_set(err, ERROR_INVALID, "%s is not a setting; these are: %s", name, names.data);
}

/* The set of templates. */

/* Returns the template with a name that text_normalize has been applied to, or NULL. */
static const struct sandbox_template *look_up(const struct templates *templates, const char *name)
{
    for (size_t i = 0; i < templates->count; i++)
        for (size_t j = 0; j < templates->items[i].names.count; j++)
            if (strcmp(templates->items[i].names.items[j], name) == 0)
                return &templates->items[i];
    return NULL;
}

/* Appends a nameless template with the default settings. The next call may move it. */
static struct sandbox_template *add_template(struct templates *templates,
                                             const struct sandbox_template *defaults)
{
    templates->items =
        memory_check(reallocarray(templates->items, templates->count + 1, sizeof *defaults));
    struct sandbox_template *template = &templates->items[templates->count++];
    *template = (struct sandbox_template){
        .python = text_copy(defaults->python),
        .limits = defaults->limits,
        .disk_mb = defaults->disk_mb,
        .pool_size = defaults->pool_size,
        .has_files_on_disk = defaults->has_files_on_disk,
        .has_shared_fork_server = true,
    };
    list_add_all(&template->preload, &defaults->preload);
    return template;
}

static bool read_template(struct templates *templates, const char *name, json_t *settings,
                          const char *directory, const struct sandbox_template *defaults,
                          struct error *err)
{
    AUTO(freep) char *normalized = text_normalize(name);
    if (normalized[0] == '\0' || look_up(templates, normalized) != NULL)
        return error_set(err, ERROR_INVALID, "its name is empty, or is that of another");
    if (!json_is_object(settings))
        return error_set(err, ERROR_INVALID, "must be an object of settings");
    struct sandbox_template *template = add_template(templates, defaults);
    list_add(&template->names, text_copy(normalized));

    const struct reader reader = {.template = template, .directory = directory};
    const char *key;
    json_t *value;
    json_object_foreach(settings, key, value)
        if (!read_setting(&reader, key, value, err))
            return false;
    return true;
}

/* Adds one template for those of the SDKs' default names that no template has yet. */
static void add_built_in_template(struct templates *templates,
                                  const struct sandbox_template *defaults)
{
    struct sandbox_template *built_in = NULL;
    for (size_t i = 0; i < COUNT_OF(default_names); i++) {
        if (look_up(templates, default_names[i]) != NULL)
            continue;
        if (built_in == NULL)
            built_in = add_template(templates, defaults);
        list_add(&built_in->names, text_copy(default_names[i]));
    }
}

/* Fills in the settings that depend on others. */
static void complete_template(struct sandbox_template *template, const char *default_image)
{
    for (size_t i = 0; i < COUNT_OF(default_names); i++)
        if (template->image == NULL && strcmp(template->names.items[0], default_names[i]) == 0)
            text_replace(&template->image, default_image);
    if (template->image != NULL) {
        template->has_files_on_disk = true;
        template->has_shared_fork_server = false;
    }
    if (policy_intercepts(template->network)) {
        json_auto_t *trust = trust_variables(template, NULL);
        document_list_variables(trust, &template->variables);
    }
    template->has_default_disk_mb = template->disk_mb == 0;
    if (template->has_default_disk_mb)
        template->disk_mb = template->has_files_on_disk ? TEMPLATE_DEFAULT_DISK_MB
                                                        : sizes_usual_tmpfs_mb(template->limits);
}

bool templates_read(json_t *document, const char *directory,
                    const struct sandbox_template *defaults, struct templates *templates,
                    struct error *err)
{
    const char *name;
    json_t *settings;
    json_object_foreach(document, name, settings)
        if (!read_template(templates, name, settings, directory, defaults, err))
            return error_wrap(err, "the template \"%s\"", name);
    add_built_in_template(templates, defaults);

    for (size_t i = 0; i < templates->count; i++)
        complete_template(&templates->items[i], defaults->image);
    return true;
}

bool templates_load(const char *path, const struct sandbox_template *defaults,
                    struct templates *templates, struct error *err)
{
    if (path == NULL)
        return templates_read(NULL, "/", defaults, templates, err);
    json_auto_t *document = NULL;
    if (!document_load(path, &document, err))
        return error_wrap(err, "%s", path);
    AUTO(freep) char *cwd = getcwd(NULL, 0);
    AUTO(freep) char *absolute = system_absolute_path(path, cwd != NULL ? cwd : "/");
    if (!templates_read(document, dirname(absolute), defaults, templates, err))
        return error_wrap(err, "%s", path);
    return true;
}

bool templates_find(const struct templates *templates, const char *name,
                    const struct sandbox_template **found, struct error *err)
{
    AUTO(freep) char *normalized = text_normalize(name);
    *found = look_up(templates, normalized);
    if (*found != NULL)
        return true;

    AUTO(buffer_free) struct buffer known = {0};
    for (size_t i = 0; i < templates->count; i++) {
        const struct list *names = &templates->items[i].names;
        for (size_t j = 0; j < names->count; j++)
            buffer_printf(&known, "%s%s", known.size > 0 ? ", " : "", names->items[j]);
    }
    return error_set(err, ERROR_NOT_FOUND, "there is no template %.200s; these are known: %s", name,
                     buffer_text(&known));
}

void template_free(struct sandbox_template *template)
{
    list_free(&template->names);
    free(template->image);
    free(template->python);
    list_free(&template->preload);
    list_free(&template->variables);
    list_free(&template->folders);
    list_free(&template->writable_folders);
    free(template->files);
    layer_release(&template->layer);
    json_decref(template->network);
    json_decref(template->config);
    list_free(&template->registry_variables);
    free(template->files_copy);
    free(template->id);
    free(template->build_id);
    list_free(&template->bwrap_options);
    list_free(&template->missing_preload);
    list_free(&template->visible_paths);
    list_free(&template->mount_sources);
    list_free(&template->mount_targets);
    list_free(&template->hidden_files);
    free(template->etc_directory);
}

void templates_free(struct templates *templates)
{
    for (size_t i = 0; i < templates->count; i++)
        template_free(&templates->items[i]);
    free(templates->items);
}
