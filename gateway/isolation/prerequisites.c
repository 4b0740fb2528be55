#include "gateway/isolation/prerequisites.h"

#include "common/process/spawn.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>

/* Bubblewrap. */

/* Returns true for bubblewrap 0.8 or later, which has --disable-userns. */
static bool is_recent_bwrap(char *path)
{
    static const char label[] = "bubblewrap ";
    AUTO(buffer_free) struct buffer output = {0};
    struct error ignored;
    if (!spawn_and_wait((char *[]){path, "--version", NULL}, &output, &ignored))
        return false;
    if (!text_starts_with(buffer_text(&output), label))
        return false;
    char *rest;
    long major = strtol(buffer_text(&output) + strlen(label), &rest, 10);
    long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    return major > 0 || minor >= 8;
}

static bool can_execute(const struct account *account, const char *path)
{
    if (!account_is_other(account))
        return true;
    bool is_allowed = false;
    struct error ignored;
    if (account_switch_thread(account, &ignored))
        is_allowed = faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0;
    account_restore_thread();
    return is_allowed;
}

bool prerequisites_find_bwrap(const struct account *account, char **path, struct error *err)
{
    *path = system_find_program("bwrap");
    AUTO(freep) char *bundled = system_beside_executable(BUNDLED_BWRAP);
    bool has_bundled = access(bundled, X_OK) == 0;
    if (*path == NULL && !has_bundled)
        return error_set(err, ERROR_UNAVAILABLE,
                         "sandboxes need bubblewrap; install it with `apt-get install bubblewrap`");
    if (*path == NULL || !has_bundled)
        return true;
    if (!can_execute(account, *path) || !is_recent_bwrap(*path)) {
        free(*path);
        *path = NULL;
    }
    return true;
}

/* User namespaces. */

/* Returns true if the file `name` in /proc/sys exists and holds `value`. */
static bool sysctl_equals(const char *name, long value)
{
    AUTO(freep) char *path = text_format("/proc/sys/%s", name);
    AUTO(buffer_free) struct buffer text = {0};
    if (!system_read_file(path, SMALL_FILE_SIZE, &text))
        return false;
    return strtol(buffer_text(&text), NULL, 10) == value;
}

char *prerequisites_namespace_advice(void)
{
    if (sysctl_equals("user/max_user_namespaces", 0))
        return text_copy("this host has turned user namespaces off; as root, run "
                         "`sysctl -w user.max_user_namespaces=15000`");
    if (sysctl_equals("kernel/unprivileged_userns_clone", 0))
        return text_copy("this host allows user namespaces only to root; as root, run "
                         "`sysctl -w kernel.unprivileged_userns_clone=1`");
    if (getenv("KUBERNETES_SERVICE_HOST") != NULL)
        return text_copy("a pod needs `hostUsers: false`, `procMount: Unmasked`, and Unconfined "
                         "seccomp and AppArmor profiles; see deployment.md in the manual");
    if (access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0)
        return text_copy("a container forbids user namespaces by default; start it with "
                         "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
                         "--security-opt systempaths=unconfined`");
    if (!sysctl_equals("kernel/apparmor_restrict_unprivileged_userns", 1))
        return NULL;
    AUTO(freep) char *gateway = system_beside_executable("cellrun-gateway");
    return text_format("AppArmor restricts user namespaces on this host; as root, save the line "
                       "`abi <abi/4.0>, profile \"%s\" flags=(unconfined) { userns, }` in a new "
                       "file in /etc/apparmor.d, and run `systemctl reload apparmor`",
                       gateway);
}

/* Sandboxes on disk. */

char *prerequisites_find_program(const char *name)
{
    static const char *const prefixes[] = {"", "/usr/sbin/", "/sbin/"};
    char *path = NULL;
    for (size_t i = 0; i < COUNT_OF(prefixes) && path == NULL; i++) {
        AUTO(freep) char *candidate = text_format("%s%s", prefixes[i], name);
        path = system_find_program(candidate);
    }
    return path;
}

bool prerequisites_have_loop_devices(void)
{
    AUTO(freep) char *mkfs = prerequisites_find_program("mkfs.ext4");
    AUTO(closep) int fd = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    return geteuid() == 0 && mkfs != NULL && fd >= 0;
}
