#include "gateway/templates/mounts.h"

#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>
#include <libgen.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>

#define INSIDE_NODE "/opt/sandbox/node"

struct drawing {
    struct premises *premises;
    struct list *arguments;
    struct list shown; /* the host's paths that are visible under their own names */
};

static bool show_as(const struct drawing *drawing, const char *path, const char *inside,
                    struct error *err)
{
    AUTO(freep) char *source = NULL;
    if (!premises_share(drawing->premises, path, &source, err))
        return false;
    LIST_ADD(drawing->arguments, "--ro-bind", source, inside);
    return true;
}

static bool is_shown(const struct drawing *drawing, const char *path)
{
    for (size_t i = 0; i < drawing->shown.count; i++)
        if (system_is_within(path, drawing->shown.items[i]))
            return true;
    return false;
}

static bool show(struct drawing *drawing, const char *path, struct error *err)
{
    if (is_shown(drawing, path) || access(path, F_OK) < 0)
        return true;
    list_add(&drawing->shown, text_copy(path));
    return show_as(drawing, path, path, err);
}

/* The root is the sandbox's own, in memory, so it can make any directory and leaves nothing. */
static void draw_skeleton(struct list *arguments, int disk_mb)
{
    AUTO(freep) char *size = text_format("%lld", disk_mb * 1024LL * 1024);
    LIST_ADD(arguments, "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL");
    LIST_ADD(arguments, "--new-session", "--die-with-parent", "--as-pid-1", "--clearenv");
    LIST_ADD(arguments, "--uid", INSIDE_ID, "--gid", INSIDE_ID, "--hostname", "sandbox");
    LIST_ADD(arguments, "--size", size, "--tmpfs", "/", "--proc", "/proc");
    LIST_ADD(arguments, "--dev", "/dev", "--size", size, "--tmpfs", "/dev/shm", "--remount-ro",
             "/dev");
    LIST_ADD(arguments, "--perms", "1777", "--dir", "/tmp", "--perms", "1777", "--dir", "/var/tmp");
    LIST_ADD(arguments, "--dir", "/root", "--dir", "/run", "--symlink", "../run", "/var/run");
    LIST_ADD(arguments, "--dir", INSIDE_HOME, "--chdir", INSIDE_HOME);
}

static bool draw_system(struct drawing *drawing, struct error *err)
{
    static const char *const paths[] = {
        "/usr",
        "/etc",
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
            LIST_ADD(drawing->arguments, "--symlink", target, paths[i]);
        else if (!show(drawing, paths[i], err))
            return false;
    }
    return true;
}

/* Each goes where the host's own leads: resolv.conf is often a link into /run. */
static bool draw_settings(const struct drawing *drawing, const struct seed *seed, struct error *err)
{
    for (size_t i = 0; seed_settings[i][0] != NULL; i++) {
        AUTO(freep) char *own = text_format("%s/%s", seed->settings, seed_settings[i][0]);
        AUTO(freep) char *hosts = text_format("/etc/%s", seed_settings[i][0]);
        AUTO(freep) char *place = realpath(hosts, NULL);
        if (place != NULL && !show_as(drawing, own, place, err))
            return false;
    }
    return true;
}

static bool holds_home(const char *prefix, const char *home)
{
    AUTO(freep) char *real = realpath(home, NULL);
    return real != NULL && system_is_within(real, prefix);
}

/* A Python in ~/bin or ~/.local/bin shares its prefix with everything else that its owner has. */
static bool holds_private_files(const char *prefix)
{
    struct stat info;
    const struct passwd *owner = stat(prefix, &info) == 0 ? getpwuid(info.st_uid) : NULL;
    const char *name = strrchr(prefix, '/');
    return (name != NULL && strcmp(name, "/.local") == 0) ||
           holds_home(prefix, system_variable("HOME", "/")) ||
           (owner != NULL && holds_home(prefix, owner->pw_dir));
}

static bool show_part(struct drawing *drawing, const char *prefix, const char *part,
                      struct error *err)
{
    AUTO(freep) char *path = system_absolute_path(part, prefix);
    return show(drawing, path, err);
}

/* `python -m venv .` makes a venv of a whole project. */
static bool draw_prefix(struct drawing *drawing, const char *prefix, struct error *err)
{
    static const char *const venv_parts[] = {"pyvenv.cfg", "bin",   "include",
                                             "lib",        "lib64", "share"};
    AUTO(freep) char *venv_mark = system_absolute_path("pyvenv.cfg", prefix);
    if (holds_private_files(prefix))
        return show_part(drawing, prefix, "lib", err);
    if (access(venv_mark, F_OK) < 0)
        return show(drawing, prefix, err);
    for (size_t i = 0; i < COUNT_OF(venv_parts); i++)
        if (!show_part(drawing, prefix, venv_parts[i], err))
            return false;
    return true;
}

static bool draw_python(struct drawing *drawing, const struct seed *seed, struct error *err)
{
    for (size_t i = 0; i < seed->prefixes.count; i++)
        if (!draw_prefix(drawing, seed->prefixes.items[i], err))
            return false;
    for (size_t i = 0; i < seed->needed.count; i++)
        if (!show(drawing, seed->needed.items[i], err))
            return false;
    return true;
}

/* npm, and the other programs of its global packages. */
static void link_node_tools(struct list *arguments, const char *programs)
{
    DIR *directory = opendir(programs);
    if (directory == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        char target[PATH_MAX] = "";
        AUTO(freep) char *inside = text_format(INSIDE_NODE "/bin/%s", entry->d_name);
        if (readlinkat(dirfd(directory), entry->d_name, target, sizeof target - 1) > 0 &&
            text_starts_with(target, "../lib/node_modules/") && strcmp(entry->d_name, "node") != 0)
            LIST_ADD(arguments, "--symlink", target, inside);
    }
    closedir(directory);
}

/* Node can be moved. It gets a prefix of its own, since the host's may be a home or a project. */
static bool draw_node(const struct drawing *drawing, const char *node, struct buffer *path,
                      struct error *err)
{
    AUTO(freep) char *program = node != NULL ? realpath(node, NULL) : NULL;
    if (program == NULL)
        return true;
    AUTO(freep) char *copy = text_copy(program);
    const char *programs = dirname(copy);
    buffer_add_text(path, INSIDE_NODE "/bin:");
    if (is_shown(drawing, program)) {
        /* Its own name may be another, such as node22. /usr/bin stays after /usr/local/bin. */
        LIST_ADD(drawing->arguments, "--symlink", program, INSIDE_NODE "/bin/node");
        if (strcmp(programs, "/usr/bin") != 0)
            buffer_printf(path, "%s:", programs);
        return true;
    }
    if (!show_as(drawing, program, INSIDE_NODE "/bin/node", err))
        return false;
    AUTO(freep) char *libraries = text_format("%s/../lib", programs);
    AUTO(freep) char *packages = text_format("%s/node_modules", libraries);
    if (!system_can_enter(packages))
        return true;
    link_node_tools(drawing->arguments, programs);
    return show_as(drawing, libraries, INSIDE_NODE "/lib", err);
}

static void draw_variables(struct list *arguments, const struct blueprint *blueprint,
                           const char *prefix, struct buffer *path)
{
    AUTO(freep) char *kernelspecs = text_format("%s/share/jupyter", prefix);
    buffer_printf(path, "/usr/local/bin:/usr/bin:/bin:%s/bin", prefix);
    LIST_ADD(arguments, "--setenv", "PATH", path->data, "--setenv", "JUPYTER_PATH", kernelspecs);
    LIST_ADD(arguments, "--setenv", "HOME", INSIDE_HOME, "--setenv", "LANG", "C.UTF-8");
    LIST_ADD(arguments, "--setenv", "USER", "user", "--setenv", "LOGNAME", "user");
    LIST_ADD(arguments, "--setenv", "E2B_SANDBOX", "true");
    LIST_ADD(arguments, "--setenv", "E2B_TEMPLATE_ID", blueprint->names.items[0]);
    for (size_t i = 0; i < blueprint->variables.count; i++) {
        AUTO(freep) char *name = text_copy(blueprint->variables.items[i]);
        char *value = name;
        strsep(&value, "=");
        LIST_ADD(arguments, "--setenv", name, value);
    }
}

bool layout_prepare(struct premises *premises, struct blueprint *blueprint, const char *node,
                    struct error *err)
{
    struct drawing drawing = {.premises = premises, .arguments = &blueprint->layout};
    AUTO(seed_free) struct seed seed = {0};
    AUTO(freep) char *installation = system_beside_executable(".");
    AUTO(buffer_free) struct buffer path = {0};
    draw_skeleton(drawing.arguments, blueprint->disk_mb);
    bool is_drawn = seed_make(premises, blueprint, &seed, err) && draw_system(&drawing, err) &&
                    draw_node(&drawing, node, &path, err) && draw_python(&drawing, &seed, err);
    for (size_t i = 0; is_drawn && i < blueprint->folders.count; i++)
        is_drawn = show(&drawing, blueprint->folders.items[i], err);
    is_drawn = is_drawn && draw_settings(&drawing, &seed, err) &&
               show_as(&drawing, installation, INSIDE_CELLRUN, err) &&
               show_as(&drawing, seed.tree, INSIDE_SEED, err);
    if (is_drawn)
        draw_variables(drawing.arguments, blueprint, seed.prefixes.items[0], &path);
    list_free(&drawing.shown);
    return is_drawn;
}
