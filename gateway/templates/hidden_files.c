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

/* Returns where sandboxes see the host's file at the real `path`, or NULL. The caller frees it. */
static char *find_in_sandbox(const struct host *host, const struct sandbox_template *template,
                             const char *path)
{
    for (size_t i = 0; i < template->visible_paths.count; i++) {
        const char *directory = template->visible_paths.items[i];
        if (!system_is_within(path, directory) || !is_reachable(host->account, directory, path))
            continue;
        if (strcmp(directory, "/etc") == 0)
            return text_format(SANDBOX_HOST_ETC_PATH "%s", path + strlen(directory));
        return text_copy(path);
    }
    return NULL;
}

void hidden_files_add_options(const struct host *host, const struct sandbox_template *template,
                              struct list *options)
{
    AUTO(freep) char *empty_file = text_format("%s/" ETC_EMPTY_NAME, template->etc_directory);
    for (size_t i = 0; i < template->hidden_files.count; i++) {
        AUTO(freep) char *path = realpath(template->hidden_files.items[i], NULL);
        struct stat info;
        if (path == NULL || stat(path, &info) < 0 || !S_ISREG(info.st_mode))
            continue;
        AUTO(freep) char *target = find_in_sandbox(host, template, path);
        if (target != NULL)
            LIST_ADD(options, "--ro-bind", empty_file, target);
    }
}
