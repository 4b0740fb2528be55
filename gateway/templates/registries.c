#include "gateway/templates/registries.h"

#include "gateway/templates/config_file.h"
#include "gateway/templates/etc.h"
#include "gateway/templates/registry_settings.h"
#include "support/memory.h"
#include "support/system.h"

#include <strings.h>

/* The work in progress for one template. */
struct collector {
    const struct registries_spec *spec;
    struct buffer credential_sources; /* the files and variables that had credentials */
};

static void collector_free(struct collector *collector)
{
    buffer_free(&collector->credential_sources);
}

static void note_credentials(struct collector *collector, const struct registry_filter *filter)
{
    struct buffer *sources = &collector->credential_sources;
    if (filter->has_credentials)
        buffer_printf(sources, "%s%s", sources->size > 0 ? ", " : "", filter->source);
}

/* Where the tools look for their files. A later file overrides an earlier one. */

static void add_in_system_directories(struct list *paths, const char *name)
{
    AUTO(freep) char *directories = text_copy(system_variable("XDG_CONFIG_DIRS", "/etc/xdg"));
    for (char *rest = directories, *directory; (directory = strsep(&rest, ":")) != NULL;)
        list_add(paths, text_format("%s/%s", directory, name));
}

static void add_in_user_directory(struct list *paths, const char *name)
{
    AUTO(freep) char *usual = text_format("%s/.config", system_variable("HOME", ""));
    list_add(paths, text_format("%s/%s", system_variable("XDG_CONFIG_HOME", usual), name));
}

static void add_from_variable(struct list *paths, const char *name)
{
    AUTO(freep) char *lower_case_name = text_normalize(name);
    const char *path = system_variable(name, system_variable(lower_case_name, NULL));
    if (path != NULL)
        LIST_ADD(paths, path);
}

static void find_pip_files(const struct registries_spec *spec, struct list *paths)
{
    add_in_system_directories(paths, "pip/pip.conf");
    LIST_ADD(paths, "/etc/pip.conf");
    list_add(paths, text_format("%s/.pip/pip.conf", system_variable("HOME", "")));
    add_in_user_directory(paths, "pip/pip.conf");
    if (spec->python_prefix != NULL)
        list_add(paths, text_format("%s/pip.conf", spec->python_prefix));
    add_from_variable(paths, "PIP_CONFIG_FILE");
}

static void find_uv_files(const struct registries_spec *spec, struct list *paths)
{
    LIST_ADD(paths, "/etc/uv/uv.toml");
    add_in_system_directories(paths, "uv/uv.toml");
    add_in_user_directory(paths, "uv/uv.toml");
    add_from_variable(paths, "UV_CONFIG_FILE");
}

static void find_npm_files(const struct registries_spec *spec, struct list *paths)
{
    LIST_ADD(paths, "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc");
    if (spec->node_prefix != NULL) {
        AUTO(freep) char *path = system_absolute_path("etc/npmrc", spec->node_prefix);
        list_remove(paths, path);
        LIST_ADD(paths, path);
    }
    add_from_variable(paths, "NPM_CONFIG_GLOBALCONFIG");
    list_add(paths, text_format("%s/.npmrc", system_variable("HOME", "")));
    add_from_variable(paths, "NPM_CONFIG_USERCONFIG");
}

/* Files. */

static const struct tool {
    void (*find_files)(const struct registries_spec *spec, struct list *paths);
    json_t *(*read)(const char *text);
    void (*write)(json_t *config, struct buffer *text);
    const char *name_in_etc;
    const char *own_settings; /* what a host template's file starts with */
    bool joins_arrays;        /* a later file's items go before an earlier one's */
} tools[] = {
    {find_pip_files, config_file_read_pip, config_file_write_pip, ETC_PIP_NAME, "", false},
    {find_uv_files, config_file_read_toml, config_file_write_toml, ETC_UV_NAME "/uv.toml", "",
     true},
    {find_npm_files, config_file_read_npm, config_file_write_npm, ETC_NPM_NAME,
     "prefix=" SANDBOX_NPM_PREFIX "\n", false},
};

/* Appends to each array in `later` the items of the array that has the same key in `earlier`. */
static void join_arrays(json_t *later, const json_t *earlier)
{
    const char *key;
    json_t *value;
    json_object_foreach(later, key, value)
        if (json_is_array(value) && json_is_array(json_object_get(earlier, key)))
            json_array_extend(value, json_object_get(earlier, key));
}

/* Adds to `config` what sandboxes get of the file at `path`, if there is such a file. */
static void merge_file(struct collector *collector, const struct tool *tool, const char *path,
                       json_t *config)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (!system_read_file(path, SMALL_FILE_SIZE, &text))
        return;
    json_auto_t *given = tool->read(span_without_bom(span_of(buffer_text(&text))).data);
    struct registry_filter filter = {.spec = collector->spec, .source = path};
    json_auto_t *kept = registry_settings_filter_all(&filter, given);
    note_credentials(collector, &filter);
    if (tool->joins_arrays) {
        join_arrays(kept, config);
        join_arrays(json_object_get(kept, "pip"), json_object_get(config, "pip"));
    }
    json_object_update_recursive(config, kept);
}

static bool write_tool_file(struct collector *collector, const struct tool *tool,
                            struct list *host_files, struct error *err)
{
    AUTO(list_free) struct list paths = {0};
    tool->find_files(collector->spec, &paths);
    json_auto_t *config = json_object();
    for (size_t i = 0; i < paths.count; i++)
        merge_file(collector, tool, paths.items[i], config);
    list_add_all(host_files, &paths);

    AUTO(buffer_free) struct buffer text = {0};
    const struct sandbox_template *template = collector->spec->template;
    if (template->image == NULL)
        buffer_add_text(&text, tool->own_settings);
    else if (json_object_size(config) == 0)
        return true;
    tool->write(config, &text);
    return etc_write(template->etc_directory, tool->name_in_etc, buffer_span(&text), err);
}

/* Environment variables. */

/*
 * Returns the setting that a variable stands for, as "index-url" for PIP_INDEX_URL, or NULL if the
 * variable is neither one of the three tools' nor names certificates. The caller frees the result.
 */
static char *setting_of_variable(const char *name)
{
    static const char *const prefixes[] = {"PIP_", "UV_", "NPM_CONFIG_"};
    static const char *const certificate_variables[] = {
        "SSL_CERT_FILE",  "SSL_CERT_DIR",   "CURL_CA_BUNDLE",      "REQUESTS_CA_BUNDLE",
        "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "NODE_EXTRA_CA_CERTS",
    };
    const char *setting = NULL;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            setting = name + strlen(prefixes[i]);
    for (size_t i = 0; i < COUNT_OF(certificate_variables); i++)
        if (strcmp(name, certificate_variables[i]) == 0)
            setting = name;
    if (setting == NULL)
        return NULL;
    char *key = text_normalize(setting);
    for (char *at = key; (at = strchr(at, '_')) != NULL;)
        *at = '-';
    return key;
}

/* Returns true if the template's envs have the variable, in any letter case, as npm takes any. */
static bool is_overridden(const struct sandbox_template *template, const char *assignment)
{
    size_t size = strcspn(assignment, "=") + 1;
    for (size_t i = 0; i < template->variables.count; i++)
        if (strncasecmp(template->variables.items[i], assignment, size) == 0)
            return true;
    return false;
}

static void add_variables(struct collector *collector, struct list *variables)
{
    for (char **entry = environ; *entry != NULL; entry++) {
        AUTO(freep) char *name = text_copy(*entry);
        char *text = name;
        strsep(&text, "=");
        AUTO(freep) char *key = setting_of_variable(name);
        if (key == NULL || text == NULL || is_overridden(collector->spec->template, *entry))
            continue;
        struct registry_filter filter = {.spec = collector->spec, .source = name};
        json_auto_t *value = json_string_nocheck(text);
        json_auto_t *kept = registry_settings_filter(&filter, key, value);
        note_credentials(collector, &filter);
        if (kept != NULL)
            list_add(variables, text_format("%s=%s", name, json_string_value(kept)));
    }
}

bool registries_prepare(struct registries_spec spec, struct list *variables,
                        struct list *host_files, struct error *err)
{
    AUTO(collector_free) struct collector collector = {.spec = &spec};
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        if (!write_tool_file(&collector, &tools[i], host_files, err))
            return false;
    add_variables(&collector, variables);

    if (collector.credential_sources.size > 0)
        registry_settings_warn(
            &spec, text_format("sandboxes do not get the registry credentials in %s; to share any, "
                               "put them in a template's envs",
                               buffer_text(&collector.credential_sources)));
    return true;
}
