/* cellrun-guest; see guest.h. */
#include "common/process/account.h"
#include "gateway/guest/commands.h"
#include "gateway/guest/server.h"
#include "gateway/guest/steps.h"
#include "gateway/guest/system_files.h"
#include "protocol/document.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Also replaces this process's environment with the plan's. */
static bool read_plan(struct guest *guest, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    json_t *plan = NULL;
    if (!system_read(STDIN_FILENO, SIZE_MAX, &text) ||
        !document_parse(buffer_span(&text), &plan, err))
        return error_set(err, ERROR_INVALID,
                         "cellrun-guest is a part of cellrun, and is not meant to be run by hand");
    const json_t *config = json_object_get(plan, "config");
    *guest = (struct guest){
        .action = document_text(json_object_get(plan, "action")),
        .is_restored = json_is_true(json_object_get(plan, "is_restored")),
        .listens = json_is_true(json_object_get(plan, "listens")),
        .user = document_text(json_object_get(config, "user")),
        .workdir = document_text(json_object_get(config, "workdir")),
        .start = document_text(json_object_get(config, "start")),
        .ready = document_text(json_object_get(config, "ready")),
        .build_variables = json_object_get(config, "build_variables"),
    };
    if (guest->user == NULL)
        guest->user = "user";

    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(plan, "args"), index, item)
        LIST_ADD(&guest->args, document_text(item));
    clearenv();
    json_array_foreach(json_object_get(plan, "variables"), index, item)
        putenv(text_copy(document_text(item)));
    return true;
}

static bool run(int *status, struct error *err)
{
    struct guest guest;
    if (!read_plan(&guest, err))
        return false;
    AUTO(closep) int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup2(null_fd, STDIN_FILENO);
    closep(&null_fd);
    umask(022);
    account_use_only_files();
    if (!system_files_prepare(err))
        return false;
    if (strcmp(guest.action, "serve") == 0)
        return server_exec(&guest, err);
    dup2(STDOUT_FILENO, STDERR_FILENO); /* one pipe keeps a build's log in order */
    if (strcmp(guest.action, "finalize") == 0)
        return commands_start_and_await(&guest, STDOUT_FILENO, err);
    return steps_run(&guest, status, err);
}

/*
 * This ends with _exit, because a sanitizer's check at exit needs ptrace, which a sandbox may lack.
 */
int main(void)
{
    struct error err;
    int status = EXIT_SUCCESS;
    if (run(&status, &err))
        _exit(status);
    log_line("%s", err.text);
    _exit(EXIT_FAILURE);
}
