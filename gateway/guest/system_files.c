#include "gateway/guest/system_files.h"

#include "gateway/guest/users.h"
#include "gateway/isolation/paths.h"
#include "gateway/network/network.h"
#include "gateway/templates/etc.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <sys/stat.h>

static const char *const directories[] = {"/bin", "/etc/sudoers.d", "/etc/xdg/pip", "/home",
                                          "/usr/bin"};

static const struct {
    const char *path;
    const char *line;
} lines[] = {
    {"/etc/hosts", "127.0.0.1 localhost sandbox"},
    {"/etc/hosts", "::1 localhost"},
};

/* For a real sudo. The variables hold the settings of registries and certificates. */
static const char sudoers_path[] = "/etc/sudoers.d/user";
static const char sudoers[] =
    "user ALL=(ALL:ALL) NOPASSWD: ALL\n"
    "Defaults env_keep += \"PIP_* UV_* NPM_CONFIG_* SSL_CERT_* GIT_SSL_* CURL_CA_BUNDLE\"\n"
    "Defaults env_keep += \"REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS\"\n";

static const struct {
    const char *path;
    const char *target;
} links[] = {
    {"/usr/bin/sudo", IMAGE_CELLRUN_PATH "/sudo"},
    {"/etc/xdg/pip/" ETC_PIP_NAME, IMAGE_ETC_PATH "/" ETC_PIP_NAME},
    {"/etc/xdg/" ETC_UV_NAME, IMAGE_ETC_PATH "/" ETC_UV_NAME},
    {"/etc/" ETC_CERTIFICATES_NAME, IMAGE_ETC_PATH "/" ETC_CERTIFICATES_NAME},
};

bool system_files_add_line(const char *path, const char *line, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    buffer_add_text(&text, "\n");
    system_read_file(path, SMALL_FILE_SIZE, &text);
    AUTO(freep) char *whole_line = text_format("\n%s\n", line);
    if (strstr(buffer_text(&text), whole_line) != NULL)
        return true;
    bool ends_with_newline = text.data[text.size - 1] == '\n';
    AUTO(closep) int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0 || !system_write(fd, span_of(whole_line + (ends_with_newline ? 1 : 0))))
        return error_errno(err, "cannot write %s", path);
    return true;
}

/* Does nothing if there is no `target`, or if `path` exists. */
static bool add_link(const char *path, const char *target, struct error *err)
{
    if (target != NULL && access(target, F_OK) == 0 && symlink(target, path) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make %s", path);
    return true;
}

bool system_files_prepare(struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        if (!files_make_directories(directories[i]))
            return error_errno(err, "cannot make %s", directories[i]);
    if (!system_can_enter("/var/tmp") && files_make_directories("/var/tmp"))
        chmod("/var/tmp", S_ISVTX | 0777); /* for saved contexts */
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (!system_files_add_line(lines[i].path, lines[i].line, err))
            return false;
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (!add_link(links[i].path, links[i].target, err))
            return false;
    if (access(sudoers_path, F_OK) < 0 && !files_write(sudoers_path, span_of(sudoers), 0440))
        return error_errno(err, "cannot write %s", sudoers_path);
    AUTO(freep) char *bash = system_find_program("bash");
    if (!add_link("/bin/bash", bash, err))
        return false;

    unlink("/etc/resolv.conf"); /* it may be a link to a directory that only a booted system has */
    if (!system_files_add_line("/etc/resolv.conf", "nameserver " NETWORK_DNS_ADDRESS, err))
        return false;

    /* apt would change to a user of its own to download. */
    if (account_has_one_id() && system_can_enter("/etc/apt/apt.conf.d") &&
        !system_files_add_line("/etc/apt/apt.conf.d/cellrun", "APT::Sandbox::User \"root\";", err))
        return false;
    return users_create("root", err) && users_create("user", err);
}
