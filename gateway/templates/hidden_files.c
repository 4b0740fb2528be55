#include "gateway/templates/hidden_files.h"

#include "gateway/templates/etc.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <sys/stat.h>

/*
 * Returns true if the sandboxes' user can get from the mounted `directory` to the file `path` in
 * it. If not, the file needs no hiding, and bubblewrap could not mount on it.
 */
static bool is_reachable(const struct account *account, const char *directory, const char *path)
{
    const char *relative = path + strlen(directory);
    if (!account_is_other(account) || relative[0] == '\0')
        return true;
    AUTO(closep) int directory_fd = open(directory, O_PATH | O_CLOEXEC);
    bool is_refused = false;
    struct error ignored;
    if (account_switch_thread(account, &ignored))
        is_refused = faccessat(directory_fd, relative + 1, F_OK, AT_EACCESS) < 0 && errno == EACCES;
    account_restore_thread();
    return !is_refused;
}

/* Covers the host's real `path` in each of the template's mounts that includes it. */
static void hide(const struct host *host, const struct sandbox_template *template, const char *path,
                 bool is_directory, struct list *options)
{
    AUTO(freep) char *empty_file = text_format("%s/" ETC_EMPTY_NAME, template->etc_directory);
    for (size_t i = 0; i < template->mount_sources.count; i++) {
        const char *source = template->mount_sources.items[i];
        if (!system_is_within(path, source) || !is_reachable(host->account, source, path))
            continue;
        AUTO(freep)
        char *target = text_format("%s%s", template->mount_targets.items[i], path + strlen(source));
        if (is_directory)
            LIST_ADD(options, "--tmpfs", target, "--remount-ro", target);
        else
            LIST_ADD(options, "--ro-bind", empty_file, target);
    }
}

void hidden_files_add_options(const struct host *host, const struct sandbox_template *template,
                              struct list *options)
{
    for (size_t i = 0; i < template->hidden_files.count; i++) {
        AUTO(freep) char *path = realpath(template->hidden_files.items[i], NULL);
        struct stat info;
        if (path != NULL && stat(path, &info) == 0 &&
            (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)))
            hide(host, template, path, S_ISDIR(info.st_mode), options);
    }
}
