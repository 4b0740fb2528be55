#include "gateway/sandboxes/launch.h"

#include "gateway/templates/mounts.h"
#include "gateway/templates/sizes.h"
#include "support/memory.h"

#include <sys/param.h>
#include <sys/socket.h>

static void add_server_options(const struct sandbox *sandbox, struct list *command)
{
    LIST_ADD(command, "--listen-fd=3", "--workspace", "--tunnel-ports", "--no-auth",
             "--log-format=text", "--spares=0");
    LIST_ADD(command, "--header-timeout=0", "--body-timeout=0"); /* the gateway keeps these */
    list_add(command, text_format("--max-upload-mb=%d", sandbox->settings->max_upload_mb));
    const struct list *preload = &sandbox->kind.template->preload;
    for (size_t i = 0; i < preload->count; i++)
        list_add(command, text_format("--preload=%s", preload->items[i]));
}

static bool start_in_image(struct sandbox *sandbox, struct container_spec spec,
                           const struct container_observer *observer, struct error *err)
{
    AUTO(list_free) struct list command = {0};
    LIST_ADD(&command, IMAGE_CELLRUN_PATH "/cellrun", "serve", "--image-sandbox");
    add_server_options(sandbox, &command);
    const struct image_task task = {
        .sandbox_id = sandbox->id,
        .action = "serve",
        .args = &command,
        .files = sandbox->kind.template->files_copy,
        .shm_mb = sizes_usual_tmpfs_mb(sandbox->kind.limits),
    };
    sandbox->plan = planner_plan_image(sandbox->settings->planner, sandbox->kind.template, task);
    spec.plan = sandbox->plan;
    return container_start(sandbox->settings->host, spec, observer, sandbox, &sandbox->container,
                           err);
}

static bool start_under_bubblewrap(struct sandbox *sandbox, struct container_spec spec,
                                   const struct container_observer *observer, struct error *err)
{
    const struct sandbox_kind *kind = &sandbox->kind;
    bool is_on_disk = kind->template->has_files_on_disk;
    const struct mounts_spec mounts = {
        .tmpfs_mb = is_on_disk ? sizes_usual_tmpfs_mb(kind->limits) : kind->disk_mb,
        .has_root_on_disk = is_on_disk,
    };
    AUTO(list_free) struct list options = {0};
    if (!mounts_refresh(sandbox->settings->host, kind->template, mounts, &options, err))
        return false;

    AUTO(list_free) struct list command = {0};
    LIST_ADD(&command, SANDBOX_CELLRUN_PATH "/cellrun", "serve", "--cwd=" SANDBOX_HOME_PATH,
             "--python=" SANDBOX_VENV_PATH "/bin/python");
    add_server_options(sandbox, &command);
    if (sandbox->fork_child_socket_fd >= 0)
        LIST_ADD(&command, "--fork-server-fd=4");
    if (is_on_disk)
        sandbox->plan = planner_plan_disk(sandbox->settings->planner, kind->disk_mb);
    spec.options = &options;
    spec.command = &command;
    spec.plan = sandbox->plan;
    return container_start(sandbox->settings->host, spec, observer, sandbox, &sandbox->container,
                           err);
}

bool launch_container(struct sandbox *sandbox, struct shared_process shared,
                      const struct container_observer *observer, struct error *err)
{
    struct container_spec spec = {
        .sandbox_id = sandbox->id,
        .user_namespace_fd = shared.user_namespace_fd,
        .limits = sandbox->kind.limits,
    };
    if (launch_server_makes_socket(sandbox))
        return start_in_image(sandbox, spec, observer, err);

    AUTO(closep) int listener_fd = host_listen(sandbox->settings->host, sandbox->id);
    int ends[2] = {-1, -1};
    if (listener_fd < 0 ||
        (shared.serial != 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0))
        return error_errno(err, "cannot prepare a sandbox");
    AUTO(closep) int server_socket_fd = ends[0];
    sandbox->fork_child_socket_fd = ends[1];
    spec.command_fds[0] = listener_fd;
    spec.command_fds[1] = MAX(server_socket_fd, 0);
    if (sandbox->kind.template->image != NULL)
        return start_in_image(sandbox, spec, observer, err);
    if (!start_under_bubblewrap(sandbox, spec, observer, err))
        return false;

    /* The server does not run yet, so this is the first packet that the copy reads. */
    return server_socket_fd < 0 ||
           container_send_confinement(sandbox->container, server_socket_fd, err);
}

bool launch_server_makes_socket(const struct sandbox *sandbox)
{
    return sandbox->kind.template->image != NULL && planner_uses_gvisor(sandbox->settings->planner);
}

bool launch_adopt_socket(struct sandbox *sandbox)
{
    closep(&sandbox->socket_fd);
    sandbox->socket_fd = container_open_socket(sandbox->container);
    AUTO(freep) char *target = text_format("/proc/self/fd/%d", sandbox->socket_fd);
    return sandbox->socket_fd >= 0 &&
           symlinkat(target, sandbox->settings->host->sockets_fd, sandbox->id) == 0;
}

void launch_clean_up(struct sandbox *sandbox)
{
    if (sandbox->container != NULL)
        container_free(sandbox->container);
    planner_discard(sandbox->settings->planner, sandbox->plan);
    unlinkat(sandbox->settings->host->sockets_fd, sandbox->id, 0);
    closep(&sandbox->socket_fd);
    closep(&sandbox->fork_child_socket_fd);
}
