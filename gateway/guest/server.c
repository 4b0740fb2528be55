#include "gateway/guest/server.h"

#include "common/process/spawn.h"
#include "gateway/guest/commands.h"
#include "gateway/guest/copy.h"
#include "gateway/guest/users.h"
#include "gateway/isolation/paths.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define START_LOG_PATH "/var/log/cellrun-start.log"

enum {
    LISTEN_FD = 3,
    QUOTED_LOG_SIZE = 800,
};

static bool make_socket(struct error *err)
{
    const struct sockaddr_un address = {.sun_family = AF_UNIX,
                                        .sun_path = IMAGE_RUN_PATH "/" IMAGE_SOCKET_NAME};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0 || dup2(fd, LISTEN_FD) < 0 ||
        mkdir(IMAGE_RUN_PATH "/" IMAGE_LISTENING_NAME, 0755) < 0)
        return error_errno(err, "cannot make the server's socket");
    return true;
}

static bool run_start_command(const struct guest *guest, struct error *err)
{
    if (guest->start == NULL && guest->ready == NULL)
        return true;
    mkdir("/var", 0755);
    mkdir("/var/log", 0755);
    AUTO(closep)
    int log_fd = open(START_LOG_PATH, O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644);
    if (log_fd < 0)
        return error_errno(err, "cannot make " START_LOG_PATH);
    if (commands_start_and_await(guest, log_fd, err))
        return true;
    if (guest->is_restored) {
        log_to(log_fd, "%s", err->text);
        return false;
    }
    char end[QUOTED_LOG_SIZE];
    ssize_t size =
        pread(log_fd, end, sizeof end, MAX(lseek(log_fd, 0, SEEK_END) - QUOTED_LOG_SIZE, 0));
    if (size > 0)
        system_write(STDERR_FILENO, (struct span){end, (size_t)size});
    return false;
}

/* A script such as pyenv's may stand in for a Python that is not installed. */
static bool is_broken_script(char *python)
{
    char start[2] = "";
    AUTO(closep) int fd = open(python, O_RDONLY | O_CLOEXEC);
    if (read(fd, start, sizeof start) != sizeof start || memcmp(start, "#!", sizeof start) != 0)
        return false;
    struct error ignored;
    return !spawn_and_wait((char *[]){python, "-c", "", NULL}, NULL, &ignored);
}

/* Returns the image's Python, or else the host's, which then goes in PATH. The caller frees it. */
static char *choose_python(void)
{
    char *python = system_find_program("python3");
    if (python != NULL && !is_broken_script(python))
        return python;
    free(python);
    AUTO(freep) char *path = text_format("%s:" IMAGE_VENV_PATH "/bin", system_variable("PATH", ""));
    setenv("PATH", path, true);
    return text_copy(IMAGE_VENV_PATH "/bin/python");
}

bool server_exec(struct guest *guest, struct error *err)
{
    AUTO(account_free) struct account account = {0};
    if ((guest->listens && !make_socket(err)) || !users_find(guest->user, &account, err))
        return false;
    const struct copy_spec owner = {.uid = account.uid, .gid = account.gid};
    const char *workdir = guest->workdir != NULL ? guest->workdir : account.home;
    if (!copy_make_directory(workdir, owner, err) ||
        !copy_tree(IMAGE_FILES_PATH, account.home, owner, err))
        return false;

    /* Saved files must come back, even if they keep the start command from working. */
    if (!run_start_command(guest, err) && !guest->is_restored)
        return false;
    alarm(0);

    for (size_t i = 0; i < account.variables.count; i++)
        putenv(text_copy(account.variables.items[i]));
    AUTO(freep)
    char *path = text_format("%s:%s/.local/bin", system_variable("PATH", ""), account.home);
    setenv("PATH", path, true);
    AUTO(freep) char *python = choose_python();
    list_add(&guest->args, text_format("--python=%s", python));
    list_add(&guest->args, text_format("--cwd=%s", workdir));
    if (account_is_other(&account))
        list_add(&guest->args, text_format("--user=%s", account.name));
    execv(guest->args.items[0], guest->args.items);
    return error_errno(err, "cannot run %s", guest->args.items[0]);
}
