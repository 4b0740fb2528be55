#include "gateway/templates/mounts.h"

#include "gateway/templates/etc.h"
#include "gateway/templates/hidden_files.h"
#include "gateway/templates/registries.h"
#include "gateway/templates/variables.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>
#include <libgen.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>

#define SANDBOX_NODE_PATH "/opt/sandbox/node"

/* The start of PATH: where a sandbox installs programs. cellrun_site.py explains "system". */
static const char own_search_path[] = SANDBOX_VENV_PATH
    "/bin:" SANDBOX_HOME_PATH "/.local/bin:" SANDBOX_NPM_PREFIX "/bin:" SANDBOX_VENV_PATH "/system";

/* The work in progress on one template's options. */
struct builder {
    struct host *host;
    struct sandbox_template *template;
    struct list *options;      /* the template's bwrap_options */
    struct buffer search_path; /* the value of the sandbox's PATH */
};

static void builder_free(struct builder *builder)
{
    buffer_free(&builder->search_path);
}

/* Mounts the host's `path` read-only at `target` in the sandbox. */
static bool mount_at(struct builder *builder, const char *path, const char *target,
                     struct error *err)
{
    AUTO(freep) char *source = NULL;
    if (!host_share_path(builder->host, path, &source, err))
        return false;
    LIST_ADD(builder->options, "--ro-bind", source, target);
    AUTO(freep) char *real_path = realpath(path, NULL);
    LIST_ADD(&builder->template->mount_sources, real_path != NULL ? real_path : path);
    LIST_ADD(&builder->template->mount_targets, target);
    return true;
}

static bool is_visible(const struct sandbox_template *template, const char *path)
{
    return system_is_within_any(path, &template->visible_paths);
}

bool mounts_show_in_place(const struct sandbox_template *template, const char *path)
{
    return is_visible(template, path) && !system_is_within(path, "/etc");
}

/* Mounts the host's `path` read-only at the same path, unless it is missing or visible already. */
static bool mount_in_place(struct builder *builder, const char *path, struct error *err)
{
    if (is_visible(builder->template, path) || access(path, F_OK) < 0)
        return true;
    list_add(&builder->template->visible_paths, text_copy(path));
    return mount_at(builder, path, path, err);
}

static bool mount_each_in_place(struct builder *builder, const struct list *paths,
                                struct error *err)
{
    for (size_t i = 0; i < paths->count; i++)
        if (!mount_in_place(builder, paths->items[i], err))
            return false;
    return true;
}

static bool mount_writable_folders(struct builder *builder, struct error *err)
{
    const struct list *paths = &builder->template->writable_folders;
    for (size_t i = 0; i < paths->count; i++) {
        AUTO(freep) char *source = NULL;
        if (!host_share_path(builder->host, paths->items[i], &source, err))
            return false;
        LIST_ADD(builder->options, "--bind", source, paths->items[i]);
    }
    return true;
}

/* The system. */

/*
 * Adds the user and the writable file systems. The root is the sandbox's own, so it can make any
 * directory.
 */
static void add_base_options(struct list *options, struct mounts_spec spec)
{
    AUTO(freep) char *size = text_format("%lld", spec.tmpfs_mb * 1024LL * 1024);
    LIST_ADD(options, "--clearenv");
    LIST_ADD(options, "--uid", SANDBOX_USER_ID, "--gid", SANDBOX_USER_ID, "--hostname", "sandbox");
    if (!spec.has_root_on_disk)
        LIST_ADD(options, "--size", size, "--tmpfs", "/");
    LIST_ADD(options, "--proc", "/proc");
    LIST_ADD(options, "--dev", "/dev", "--size", size, "--tmpfs", "/dev/shm");
    LIST_ADD(options, "--remount-ro", "/dev");
    LIST_ADD(options, "--perms", "1777", "--dir", "/tmp", "--perms", "1777", "--dir", "/var/tmp");
    LIST_ADD(options, "--dir", "/root", "--dir", "/run", "--symlink", "../run", "/var/run");
    LIST_ADD(options, "--dir", SANDBOX_NPM_PREFIX "/bin", "--dir",
             SANDBOX_NPM_PREFIX "/lib/node_modules");
    LIST_ADD(options, "--dir", SANDBOX_HOME_PATH, "--chdir", SANDBOX_HOME_PATH);
}

/* Mounts the host's system directories. A symbolic link, such as /bin often is, stays a link. */
static bool mount_system(struct builder *builder, struct error *err)
{
    static const char *const paths[] = {
        "/usr",
        "/bin",
        "/sbin",
        "/lib",
        "/lib32",
        "/lib64",
        "/sys/devices/system/cpu",
        "/var/cache/fontconfig",
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        char target[PATH_MAX] = "";
        if (readlink(paths[i], target, sizeof target - 1) > 0)
            LIST_ADD(builder->options, "--symlink", target, paths[i]);
        else if (!mount_in_place(builder, paths[i], err))
            return false;
    }
    return true;
}

/* Mounts the template's own /etc, and the host's /etc where the links in the former lead. */
static bool mount_etc(struct builder *builder, struct sandbox_template *template, struct error *err)
{
    if (!etc_build(builder->host->directory, &template->etc_directory, err))
        return false;
    list_add(&builder->template->visible_paths, text_copy("/etc"));
    if (!mount_at(builder, template->etc_directory, "/etc", err))
        return false;
    return mount_at(builder, "/etc", SANDBOX_HOST_ETC_PATH, err);
}

/* Python. */

static bool contains_home(const char *prefix, const char *home)
{
    AUTO(freep) char *real_home = realpath(home, NULL);
    return real_home != NULL && system_is_within(real_home, prefix);
}

/*
 * Returns true if a Python's prefix also holds a user's personal files. That is so for a Python in
 * ~/bin or ~/.local/bin, whose prefix is the home directory or ~/.local.
 */
static bool contains_private_files(const char *prefix)
{
    const char *last_component = strrchr(prefix, '/');
    if (last_component != NULL && strcmp(last_component, "/.local") == 0)
        return true;
    if (contains_home(prefix, system_variable("HOME", "/")))
        return true;
    struct stat info;
    if (stat(prefix, &info) < 0)
        return false;
    const struct passwd *owner = getpwuid(info.st_uid);
    return owner != NULL && contains_home(prefix, owner->pw_dir);
}

static bool mount_prefix_entry(struct builder *builder, const char *prefix, const char *name,
                               struct error *err)
{
    AUTO(freep) char *path = system_absolute_path(name, prefix);
    return mount_in_place(builder, path, err);
}

/*
 * Mounts as much of a Python's prefix as is safe to show. Of a prefix with personal files, that is
 * only lib. Of a venv, it is only the standard entries, because `python -m venv .` turns a whole
 * project into a venv. Any other prefix is mounted whole.
 */
static bool mount_python_prefix(struct builder *builder, const char *prefix, struct error *err)
{
    static const char *const venv_entries[] = {"pyvenv.cfg", "bin",   "include",
                                               "lib",        "lib64", "share"};
    if (contains_private_files(prefix))
        return mount_prefix_entry(builder, prefix, "lib", err);
    AUTO(freep) char *venv_config = system_absolute_path("pyvenv.cfg", prefix);
    if (access(venv_config, F_OK) < 0)
        return mount_in_place(builder, prefix, err);
    for (size_t i = 0; i < COUNT_OF(venv_entries); i++)
        if (!mount_prefix_entry(builder, prefix, venv_entries[i], err))
            return false;
    return true;
}

static bool mount_python(struct builder *builder, const struct skeleton *skeleton,
                         struct error *err)
{
    for (size_t i = 0; i < skeleton->python_prefixes.count; i++)
        if (!mount_python_prefix(builder, skeleton->python_prefixes.items[i], err))
            return false;
    return mount_each_in_place(builder, &skeleton->python_paths, err);
}

/* Node. */

/* Recreates the links in Node's bin directory that lead to npm and to other global packages. */
static void link_node_tools(struct list *options, const char *bin_directory)
{
    DIR *directory = opendir(bin_directory);
    if (directory == NULL)
        return;
    for (struct dirent *entry = readdir(directory); entry != NULL; entry = readdir(directory)) {
        char target[PATH_MAX] = "";
        if (readlinkat(dirfd(directory), entry->d_name, target, sizeof target - 1) <= 0)
            continue;
        if (!text_starts_with(target, "../lib/node_modules/") || strcmp(entry->d_name, "node") == 0)
            continue;
        AUTO(freep) char *link_path = text_format(SANDBOX_NODE_PATH "/bin/%s", entry->d_name);
        LIST_ADD(options, "--symlink", target, link_path);
    }
    closedir(directory);
}

/*
 * Makes Node available under SANDBOX_NODE_PATH, and adds it to the search path. Node works from any
 * directory, so its prefix on the host, which may be a home or a project, need not be mounted.
 */
static bool mount_node(struct builder *builder, const char *node, struct error *err)
{
    AUTO(freep) char *program = node != NULL ? realpath(node, NULL) : NULL;
    if (program == NULL)
        return true;
    AUTO(freep) char *copy = text_copy(program);
    const char *bin_directory = dirname(copy);
    buffer_add_text(&builder->search_path, ":" SANDBOX_NODE_PATH "/bin");

    if (is_visible(builder->template, program)) {
        /* The link is needed because the program may have another name, such as node22. */
        LIST_ADD(builder->options, "--symlink", program, SANDBOX_NODE_PATH "/bin/node");

        /* finish_search_path adds /usr/bin, which must stay after /usr/local/bin. */
        if (strcmp(bin_directory, "/usr/bin") != 0)
            buffer_printf(&builder->search_path, ":%s", bin_directory);
        return true;
    }

    if (!mount_at(builder, program, SANDBOX_NODE_PATH "/bin/node", err))
        return false;
    AUTO(freep) char *lib_directory = text_format("%s/../lib", bin_directory);
    AUTO(freep) char *packages = text_format("%s/node_modules", lib_directory);
    if (!system_can_enter(packages))
        return true;
    link_node_tools(builder->options, bin_directory);
    return mount_at(builder, lib_directory, SANDBOX_NODE_PATH "/lib", err);
}

/* The whole sandbox. */

static void add_assignments(struct list *options, const struct list *assignments)
{
    for (size_t i = 0; i < assignments->count; i++) {
        AUTO(freep) char *name = text_copy(assignments->items[i]);
        char *value = name;
        strsep(&value, "=");
        LIST_ADD(options, "--setenv", name, value);
    }
}

/* Ends the search path with the system's directories, and then that of the host's Python. */
static void finish_search_path(struct builder *builder, const char *python_prefix)
{
    AUTO(freep) char *python_directory = text_format("%s/bin", python_prefix);
    const char *const directories[] = {"/usr/local/bin",  "/usr/bin",  "/bin",  python_directory,
                                       "/usr/local/sbin", "/usr/sbin", "/sbin", "/usr/games"};
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        AUTO(freep) char *real_path = realpath(directories[i], NULL);
        if (real_path != NULL && is_visible(builder->template, real_path))
            buffer_printf(&builder->search_path, ":%s", directories[i]);
    }
}

/* Passes on the host's registry settings, and hides the files that they come from. */
static bool add_registries(struct builder *builder, struct sandbox_template *template,
                           const struct skeleton *skeleton, const char *node, struct error *err)
{
    AUTO(freep) char *node_program = node != NULL ? realpath(node, NULL) : NULL;
    const struct registries_spec spec = {
        .template = template,
        .python_prefix = skeleton->python_prefixes.items[0],
        .node_prefix = node_program != NULL ? dirname(dirname(node_program)) : NULL,
        .warnings = &builder->host->logged_warnings,
    };
    AUTO(list_free) struct list variables = {0};
    if (!registries_prepare(spec, &variables, &template->hidden_files, err))
        return false;
    LIST_ADD(&variables, "NPM_CONFIG_GLOBALCONFIG=/etc/" ETC_NPM_NAME,
             "NODE_PATH=" SANDBOX_NPM_PREFIX "/lib/node_modules");
    add_assignments(builder->options, &variables);
    for (size_t i = 1; i < skeleton->python_prefixes.count; i++)
        list_add(&template->hidden_files,
                 text_format("%s/pip.conf", skeleton->python_prefixes.items[i]));
    return true;
}

/* Adds the environment variables. The template's own come last, so they override the others. */
static void add_variables(struct builder *builder, const struct sandbox_template *template,
                          const char *python_prefix)
{
    struct list *options = builder->options;
    AUTO(freep) char *jupyter_path = text_format("%s/share/jupyter", python_prefix);
    finish_search_path(builder, python_prefix);
    LIST_ADD(options, "--setenv", "PATH", buffer_text(&builder->search_path));
    LIST_ADD(options, "--setenv", "JUPYTER_PATH", jupyter_path);
    LIST_ADD(options, "--setenv", "HOME", SANDBOX_HOME_PATH, "--setenv", "LANG", "C.UTF-8");
    LIST_ADD(options, "--setenv", "USER", "user", "--setenv", "LOGNAME", "user");
    LIST_ADD(options, "--setenv", "E2B_SANDBOX", "true");
    LIST_ADD(options, "--setenv", "E2B_TEMPLATE_ID", template->names.items[0]);
    AUTO(list_free) struct list own = {0};
    variables_add_with_path(&own, &template->variables, buffer_text(&builder->search_path));
    add_assignments(options, &own);
}

static void warn_of_missing_modules(const struct sandbox_template *template)
{
    for (size_t i = 0; i < template->missing_preload.count; i++)
        log_line("warning: the template \"%s\" preloads \"%s\", which is not installed for %s",
                 template->names.items[0], template->missing_preload.items[i], template->python);
}

bool mounts_prepare(struct host *host, struct sandbox_template *template, const char *node,
                    struct error *err)
{
    AUTO(skeleton_free) struct skeleton skeleton = {0};
    if (!skeleton_build(host, template, &skeleton, err))
        return false;
    list_add_all(&template->missing_preload, &skeleton.missing_modules);
    warn_of_missing_modules(template);

    AUTO(builder_free)
    struct builder builder = {
        .host = host,
        .options = &template->bwrap_options,
        .template = template,
    };
    buffer_add_text(&builder.search_path, own_search_path);
    if (!mount_system(&builder, err))
        return false;
    if (!mount_etc(&builder, template, err))
        return false;
    if (!mount_node(&builder, node, err))
        return false;
    if (!mount_python(&builder, &skeleton, err))
        return false;
    if (!mount_each_in_place(&builder, &template->folders, err) ||
        !mount_writable_folders(&builder, err))
        return false;
    AUTO(freep) char *installation = system_beside_executable(".");
    if (!mount_at(&builder, installation, SANDBOX_CELLRUN_PATH, err))
        return false;
    if (!mount_at(&builder, skeleton.root_directory, SANDBOX_SKELETON_PATH, err))
        return false;
    if (!add_registries(&builder, template, &skeleton, node, err))
        return false;
    add_variables(&builder, template, skeleton.python_prefixes.items[0]);
    return true;
}

bool mounts_refresh(const struct host *host, const struct sandbox_template *template,
                    struct mounts_spec spec, struct list *options, struct error *err)
{
    if (!host_refresh_shared_paths(host, err))
        return false;
    add_base_options(options, spec);
    list_add_all(options, &template->bwrap_options);
    hidden_files_add_options(host, template, options);
    return etc_update_links(template->etc_directory, err);
}
