#include "gateway/sandboxes/launch.h"

#include "gateway/templates/mounts.h"
#include "gateway/templates/sizes.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/system.h"

#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

static bool is_restored(const struct sandbox *sandbox)
{
    return sandbox->record.spec.origin.layer_id != NULL;
}

static struct store *store_of(const struct sandbox *sandbox)
{
    return sandbox->settings->planner->store;
}

/* Saved files and volumes. */

/* Returns the directory of the files to copy in, or NULL if there are none. The caller frees it. */
static char *saved_files_path(const struct sandbox *sandbox)
{
    if (sandbox->saved_files.stack.count == 0)
        return NULL;
    return system_absolute_path(layer_id(&sandbox->saved_files),
                                store_of(sandbox)->layers_directory);
}

/*
 * A copy of an image sandbox has the saved files as one more layer below its own. A resumed one
 * gets them as its own again, so that pauses add no layers, and the limit on its disk still holds.
 */
static bool acquire_layers(struct sandbox *sandbox, struct error *err)
{
    const struct sandbox_origin *origin = &sandbox->record.spec.origin;
    struct layer *saved = &sandbox->saved_files;
    if (!layer_acquire(store_of(sandbox), origin->layer_id, saved, err))
        return false;
    if (sandbox->kind.template->image == NULL)
        return true;
    if (origin->id[0] != '\0' || saved->stack.count > LAYER_MAX_DEPTH)
        return layer_acquire(store_of(sandbox), saved->stack.items[1], &sandbox->base, err);
    sandbox->base = *saved;
    *saved = (struct layer){0};
    return true;
}

/* The caller frees the path. */
static char *boot_id_path(const struct sandbox *sandbox)
{
    return text_format("%s/boot-id-%s", sandbox->settings->host->directory, sandbox->own_name);
}

static bool write_boot_id(const struct sandbox *sandbox, struct error *err)
{
    char uuid[UUID_SIZE];
    random_uuid(uuid);
    AUTO(freep) char *line = text_format("%s\n", uuid);
    AUTO(freep) char *path = boot_id_path(sandbox);
    if (!files_write(path, span_of(line), 0444) || chmod(path, 0444) < 0)
        return error_errno(err, "cannot write %s", path);
    return true;
}

static const char *mount_member(const struct sandbox *sandbox, size_t index, const char *name)
{
    return json_string_value(
        json_object_get(json_array_get(sandbox->record.spec.volume_mounts, index), name));
}

static bool open_volumes(struct sandbox *sandbox, struct error *err)
{
    sandbox->volume_count = json_array_size(sandbox->record.spec.volume_mounts);
    if (sandbox->volume_count == 0)
        return true;
    sandbox->volumes = memory_check(calloc(sandbox->volume_count, sizeof *sandbox->volumes));
    for (size_t i = 0; i < sandbox->volume_count; i++) {
        if (!volume_open(store_of(sandbox), mount_member(sandbox, i, "id"), &sandbox->volumes[i],
                         err))
            return false;
        volume_mark_mounted(store_of(sandbox), sandbox->volumes[i].id);
    }
    return true;
}

bool launch_copy_saved_files(struct sandbox *sandbox, storage_job_done *done, struct error *err)
{
    AUTO(freep) char *directory = saved_files_path(sandbox);
    if (directory == NULL || sandbox->kind.template->image != NULL)
        return true;
    AUTO(closep) int root_fd = container_open_files(sandbox->container);
    int ends[2];
    if (root_fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot restore the sandbox's files");
    AUTO(closep) int own_fd = ends[0];
    AUTO(closep) int copier_fd = ends[1];
    AUTO(list_free) struct list arguments = {0};
    LIST_ADD(&arguments, "restore", directory);
    const struct storage_job_spec spec = {.arguments = &arguments,
                                          .input_fd = root_fd,
                                          .extra_fd = copier_fd,
                                          .done = done,
                                          .arg = sandbox};
    return container_send_confinement(sandbox->container, own_fd, err) &&
           storage_job_start(store_of(sandbox), &sandbox->settings->host->process_trees, spec,
                             &sandbox->copier, err);
}

/* The container. */

static void add_server_options(const struct sandbox *sandbox, struct list *command)
{
    LIST_ADD(command, "--listen-fd=3", "--workspace", "--tunnel-ports", "--checkpoints",
             "--no-auth", "--log-format=text", "--spares=0");
    LIST_ADD(command, "--header-timeout=0", "--body-timeout=0"); /* the gateway keeps these */
    list_add(command, text_format("--max-upload-mb=%d", sandbox->settings->max_upload_mb));
    if (sandbox->settings->max_output_mb > 0)
        list_add(command, text_format("--max-output-mb=%d", sandbox->settings->max_output_mb));
    if (is_restored(sandbox))
        LIST_ADD(command, "--restored");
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
    struct image_task task = {
        .sandbox_id = sandbox->record.id,
        .action = "serve",
        .args = &command,
        .files = sandbox->kind.template->files_copy,
        .shm_mb = sizes_usual_tmpfs_mb(sandbox->kind.limits),
    };
    AUTO(freep) char *saved_files = saved_files_path(sandbox);
    AUTO(freep) char *boot_id = boot_id_path(sandbox);
    if (is_restored(sandbox)) {
        task.files = NULL;
        task.layer = &sandbox->base;
        task.config = sandbox_config(sandbox);
        task.saved_files = saved_files;
        task.boot_id = boot_id;
    }
    sandbox->plan = planner_plan_image(sandbox->settings->planner, sandbox->kind.template, task);
    for (size_t i = 0; i < sandbox->volume_count; i++)
        planner_add_image_volume(sandbox->plan, sandbox->volumes[i].root,
                                 mount_member(sandbox, i, "path"));
    spec.plan = sandbox->plan;
    return container_start(sandbox->settings->host, spec, observer, sandbox, &sandbox->container,
                           err);
}

static void add_own_mounts(struct sandbox *sandbox, struct list *options)
{
    AUTO(freep) char *boot_id = boot_id_path(sandbox);
    if (is_restored(sandbox))
        LIST_ADD(options, "--ro-bind", boot_id, SANDBOX_BOOT_ID_PATH);
    for (size_t i = 0; i < sandbox->volume_count; i++) {
        AUTO(freep)
        char *source = planner_plan_volume(sandbox->settings->planner, &sandbox->plan,
                                           sandbox->volumes[i].root);
        LIST_ADD(options, "--bind", source, mount_member(sandbox, i, "path"));
    }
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
    if (is_restored(sandbox))
        LIST_ADD(&command, "--restored"); /* for cellrun-init */
    LIST_ADD(&command, SANDBOX_CELLRUN_PATH "/cellrun", "serve", "--cwd=" SANDBOX_HOME_PATH,
             "--python=" SANDBOX_VENV_PATH "/bin/python");
    add_server_options(sandbox, &command);
    if (sandbox->fork_child_socket_fd >= 0)
        LIST_ADD(&command, "--fork-server-fd=4");
    if (is_on_disk)
        sandbox->plan = planner_plan_disk(sandbox->settings->planner, kind->disk_mb);
    add_own_mounts(sandbox, &options);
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
        .sandbox_id = sandbox->record.id,
        .user_namespace_fd = shared.user_namespace_fd,
        .limits = sandbox->kind.limits,
    };
    if (is_restored(sandbox) && (!acquire_layers(sandbox, err) || !write_boot_id(sandbox, err)))
        return false;
    if (!open_volumes(sandbox, err))
        return false;
    if (launch_server_makes_socket(sandbox))
        return start_in_image(sandbox, spec, observer, err);

    AUTO(closep) int listener_fd = host_listen(sandbox->settings->host, sandbox->own_name);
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
           symlinkat(target, sandbox->settings->host->sockets_fd, sandbox->own_name) == 0;
}

void launch_clean_up(struct sandbox *sandbox)
{
    storage_job_cancel(sandbox->copier);
    if (sandbox->container != NULL)
        container_free(sandbox->container);
    for (size_t i = 0; i < sandbox->volume_count; i++)
        volume_close(&sandbox->volumes[i]);
    free(sandbox->volumes);
    layer_release_and_collect(store_of(sandbox), &sandbox->saved_files);
    layer_release_and_collect(store_of(sandbox), &sandbox->base);
    AUTO(freep) char *boot_id = boot_id_path(sandbox);
    if (is_restored(sandbox))
        unlink(boot_id);
    planner_discard(sandbox->settings->planner, sandbox->plan);
    unlinkat(sandbox->settings->host->sockets_fd, sandbox->own_name, 0);
    closep(&sandbox->socket_fd);
    closep(&sandbox->fork_child_socket_fd);
}
