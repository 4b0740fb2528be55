#include "gateway/templates/etc.h"

#include "gateway/network/network.h"
#include "gateway/templates/skeleton.h"
#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

/*
 * A login shell keeps the PATH that it inherits, and so needs no help from bash/login.bash. The
 * host's start-up files are not run: they overwrite PATH, and name files that a sandbox lacks.
 */
static const char profile[] = "_cellrun_has_logged_in=1\n"
                              "if [ \"${BASH-}\" ]; then . /etc/bash.bashrc; fi\n";
static const char bashrc[] = "if [ \"${PS1-}\" ]; then PS1='\\u@\\h:\\w\\$ '; fi\n";

static const struct {
    const char *name;
    const char *contents;
} own_files[] = {
    {"passwd", "root:x:0:0::/root:/bin/bash\n"
               "user:x:" SANDBOX_USER_ID ":" SANDBOX_USER_ID "::" SANDBOX_HOME_PATH ":/bin/bash\n"
               "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n"},
    {"group", "root:x:0:\nuser:x:" SANDBOX_USER_ID ":\nnogroup:x:65534:\n"},
    {"hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
    {"resolv.conf", "nameserver " NETWORK_DNS_ADDRESS "\n"},
    {"profile", profile},
    {"bash.bashrc", bashrc},
    {ETC_EMPTY_NAME, ""},
};

static const char *const other_own_names[] = {ETC_PIP_NAME, ETC_UV_NAME, ETC_NPM_NAME,
                                              ETC_CERTIFICATES_NAME};

bool etc_write(const char *directory, const char *name, struct span contents, struct error *err)
{
    AUTO(freep) char *path = text_format("%s/%s", directory, name);
    for (char *slash = path + strlen(directory); (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        if ((mkdir(path, 0755) < 0 && errno != EEXIST) || chmod(path, 0755) < 0)
            return error_errno(err, "cannot make %s", path);
        *slash = '/';
    }
    AUTO(closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (fd < 0 || fchmod(fd, 0644) < 0 || !system_write(fd, contents))
        return error_errno(err, "cannot write %s", path);
    return true;
}

bool etc_build(const char *parent, char **directory, struct error *err)
{
    *directory = text_format("%s/etc-XXXXXX", parent);
    if (mkdtemp(*directory) == NULL || chmod(*directory, 0755) < 0)
        return error_errno(err, "cannot make %s", *directory);
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        if (!etc_write(*directory, own_files[i].name, span_of(own_files[i].contents), err))
            return false;
    return true;
}

static bool needs_link(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        if (strcmp(name, own_files[i].name) == 0)
            return false;
    for (size_t i = 0; i < COUNT_OF(other_own_names); i++)
        if (strcmp(name, other_own_names[i]) == 0)
            return false;
    return strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

/*
 * Points the link `name` at the host's entry of that name. If that entry is a link itself, it is
 * copied, because programs take the name of the time zone from the target of /etc/localtime.
 */
static bool update_link(const char *directory, const char *name, struct error *err)
{
    AUTO(freep) char *original = text_format("/etc/%s", name);
    char target[PATH_MAX] = "";
    if (readlink(original, target, sizeof target - 1) <= 0)
        snprintf(target, sizeof target, SANDBOX_HOST_ETC_PATH "/%s", name);

    AUTO(freep) char *path = text_format("%s/%s", directory, name);
    char present_target[PATH_MAX] = "";
    if (readlink(path, present_target, sizeof present_target - 1) > 0 &&
        strcmp(present_target, target) == 0)
        return true;

    /* Live sandboxes see this directory too, so a link is replaced in one step. */
    AUTO(freep) char *temporary = text_format("%s.link", directory);
    unlink(temporary);
    if (symlink(target, temporary) < 0 || rename(temporary, path) < 0)
        return error_errno(err, "cannot make %s", path);
    return true;
}

/* Appends the names of the entries in `path`, except for those that a sandbox has its own of. */
static bool list_linked_names(const char *path, struct list *names, struct error *err)
{
    DIR *directory = opendir(path);
    if (directory == NULL)
        return error_errno(err, "cannot read %s", path);
    for (struct dirent *entry = readdir(directory); entry != NULL; entry = readdir(directory))
        if (needs_link(entry->d_name))
            list_add(names, text_copy(entry->d_name));
    closedir(directory);
    return true;
}

static bool update_links(const char *directory, struct error *err)
{
    AUTO(list_free) struct list wanted = {0};
    AUTO(list_free) struct list stale = {0};
    if (!list_linked_names("/etc", &wanted, err) || !list_linked_names(directory, &stale, err))
        return false;
    for (size_t i = 0; i < wanted.count; i++) {
        list_remove(&stale, wanted.items[i]);
        if (!update_link(directory, wanted.items[i], err))
            return false;
    }
    for (size_t i = 0; i < stale.count; i++) {
        AUTO(freep) char *path = text_format("%s/%s", directory, stale.items[i]);
        unlink(path);
    }
    return true;
}

/* The directory's modification time records the state of /etc that its links stand for. */
bool etc_update_links(const char *directory, struct error *err)
{
    struct stat original;
    struct stat own;
    if (stat("/etc", &original) < 0 || stat(directory, &own) < 0)
        return error_errno(err, "cannot compare %s with /etc", directory);
    if (original.st_ctim.tv_sec == own.st_mtim.tv_sec &&
        original.st_ctim.tv_nsec == own.st_mtim.tv_nsec)
        return true;
    if (!update_links(directory, err))
        return false;

    /* A second change in the same tick of the file system's clock would keep the same time. */
    if (system_unix_ns() / 1000000000 > original.st_ctim.tv_sec + 1)
        utimensat(AT_FDCWD, directory, (struct timespec[]){original.st_ctim, original.st_ctim}, 0);
    return true;
}
