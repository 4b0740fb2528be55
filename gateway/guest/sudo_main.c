/*
 * The sudo of an image that has none. It lets root and `user` run a command as anyone, with no
 * password. It is set-user-id only inside image sandboxes, where it belongs to the sandbox's own
 * root.
 *
 * It keeps the caller's environment, as `sudo -E` does, and so the host's registry settings too.
 */
#include "common/process/account.h"
#include "support/memory.h"

#include <getopt.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

struct request {
    const char *user;
    bool runs_shell;
    bool logs_in;
    bool only_validates;
};

static bool read_options(int argc, char **argv, struct request *request, struct error *err)
{
    static const struct option names[] = {
        {"user", required_argument, NULL, 'u'},
        {"login", no_argument, NULL, 'i'},
        {"shell", no_argument, NULL, 's'},
        {"preserve-env", optional_argument, NULL, 'E'},
        {"non-interactive", no_argument, NULL, 'n'},
        {"set-home", no_argument, NULL, 'H'},
        {0},
    };
    for (int letter; (letter = getopt_long(argc, argv, "+u:isvkKEHnSp:", names, NULL)) >= 0;) {
        if (letter == '?')
            return error_set(err, ERROR_INVALID,
                             "this image has only a simple sudo; for all options, run `sudo "
                             "apt-get install sudo`");
        if (letter == 'u')
            request->user = optarg + (optarg[0] == '#' ? 1 : 0);
        request->logs_in |= letter == 'i';
        request->runs_shell |= letter == 'i' || letter == 's';
        request->only_validates |= letter == 'v' || letter == 'k' || letter == 'K';
    }
    return true;
}

static bool check_caller(struct error *err)
{
    if (geteuid() != 0)
        return error_set(err, ERROR_FORBIDDEN,
                         "no program can gain rights in this sandbox, as under gVisor; pass "
                         "user=\"root\" to the SDK's call instead");
    const struct passwd *caller = getpwuid(getuid());
    if (getuid() != 0 && (caller == NULL || strcmp(caller->pw_name, "user") != 0))
        return error_set(
            err, ERROR_FORBIDDEN,
            "only `user` may use this simple sudo; install the real one to allow others");
    AUTO(freep) char *uid = text_format("%u", getuid());
    AUTO(freep) char *gid = text_format("%u", getgid());
    setenv("SUDO_USER", caller != NULL ? caller->pw_name : "root", true);
    setenv("SUDO_UID", uid, true);
    setenv("SUDO_GID", gid, true);
    return true;
}

static bool become(const struct request *request, struct error *err)
{
    AUTO(account_free) struct account account = {0};
    if (!account_find(request->user, &account, err))
        return false;
    setenv("HOME", account.home, true);
    setenv("USER", account.name, true);
    setenv("LOGNAME", account.name, true);
    if (request->logs_in && chdir(account.home) < 0)
        return error_errno(err, "cannot enter %s", account.home);

    if (!account_has_one_id() && !account_drop_privileges(&account))
        return error_errno(err, "cannot become %s", account.name);
    return true;
}

/* Returns only on failure, or if there is nothing to run. */
static bool run(int argc, char **argv, struct error *err)
{
    struct request request = {.user = "root"};
    account_use_only_files();
    if (!read_options(argc, argv, &request, err) || !check_caller(err) || !become(&request, err))
        return false;
    char **words = argv + optind;
    for (; *words != NULL && (*words)[strcspn(*words, "=/")] == '='; words++)
        putenv(*words);

    AUTO(list_free) struct list command = {0};
    if (request.runs_shell)
        LIST_ADD(&command, "/bin/bash");
    if (request.logs_in)
        LIST_ADD(&command, "-l");
    if (request.runs_shell && *words != NULL)
        LIST_ADD(&command, "-c", "\"$@\"", "bash");
    list_add_each(&command, (const char *const *)words);
    if (command.count == 0 && request.only_validates)
        return true;
    if (command.count == 0)
        return error_set(err, ERROR_INVALID,
                         "usage: sudo [-u USER] [-i | -s] [NAME=value...] COMMAND...");
    execvp(command.items[0], command.items);
    return error_errno(err, "%s", command.items[0]);
}

int main(int argc, char **argv)
{
    struct error err;
    if (run(argc, argv, &err))
        _exit(EXIT_SUCCESS);
    fprintf(stderr, "sudo: %s\n", err.text);
    _exit(EXIT_FAILURE);
}
