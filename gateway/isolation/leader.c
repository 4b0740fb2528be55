#include "gateway/isolation/leader.h"

#include "gateway/isolation/paths.h"
#include "gateway/isolation/plan.h"
#include "support/memory.h"
#include "support/system.h"

/* Returns the number that the next descriptor from pass_fd will have in the child. */
static int next_fd_number(const struct spawn_plan *launch)
{
    int count = 0;
    while (launch->more_fds[count] != 0)
        count++;
    return STDERR_FILENO + 1 + count;
}

/* Does nothing if `fd` is 0. */
static void pass_fd(struct spawn_plan *launch, int fd)
{
    launch->more_fds[next_fd_number(launch) - STDERR_FILENO - 1] = fd;
}

/* bubblewrap. */

/*
 * A shared fork server has no pid namespace, because a process can enter only those below its own.
 * It may have user namespaces below its own, because the sandboxes' are made there.
 */
static void add_namespace_options(struct list *argv, bool is_sandbox)
{
    LIST_ADD(argv, "--unshare-user", "--unshare-ipc", "--unshare-net", "--unshare-uts",
             "--unshare-cgroup-try");
    LIST_ADD(argv, "--cap-drop", "ALL", "--new-session", "--die-with-parent");
    if (is_sandbox)
        LIST_ADD(argv, "--unshare-pid", "--as-pid-1", "--disable-userns");
}

/* Returns bwrap's command line. It reads more options from its descriptor `options_number`. */
static struct list make_bwrap_command(const struct leader *leader, int options_number)
{
    const char *sandbox_id = leader->spec.sandbox_id;
    struct list argv = {0};
    LIST_ADD(&argv, leader->host->bwrap_path, "--args");
    list_add(&argv, text_format("%d", options_number));
    add_namespace_options(&argv, sandbox_id != NULL);
    if (sandbox_id != NULL)
        LIST_ADD(&argv, "--setenv", "E2B_SANDBOX_ID", sandbox_id);
    sandbox_memory_add_options(leader->memory, &argv);
    LIST_ADD(&argv, SANDBOX_CELLRUN_PATH "/cellrun-init");
    list_add_all(&argv, leader->spec.command);
    return argv;
}

/* cellrun-container. */

/* The user namespace's descriptor will follow that of the plan. */
static void add_bwrap_to_plan(json_t *plan, const struct spawn_plan *bwrap)
{
    json_t *command = json_array();
    for (char *const *word = bwrap->argv; *word != NULL; word++)
        json_array_append_new(command, json_string_nocheck(*word));
    int namespace_number = bwrap->user_namespace_fd != 0 ? next_fd_number(bwrap) + 1 : 0;
    json_object_set_new(plan, "bubblewrap",
                        json_pack("{so ss* si}", "command", command, "account",
                                  bwrap->account->name, "user_namespace", namespace_number));
}

static void add_memory_cgroup_to_plan(json_t *plan, const struct sandbox_memory *memory)
{
    json_t *mounts = json_object_get(json_object_get(plan, "image"), "mounts");
    if (memory != NULL)
        json_array_append_new(mounts, json_pack("[ss]", sandbox_memory_cgroup(memory),
                                                sandbox_memory_mount_point(memory)));
}

/* cellrun-container changes the user and the user namespace itself, as the plan says. */
static bool spawn_with_plan(const struct leader *leader, struct spawn_plan launch, pid_t *pid,
                            struct error *err)
{
    AUTO(freep) char *text = json_dumps(leader->spec.plan, JSON_COMPACT);
    if (text == NULL)
        return error_set(err, ERROR_INVALID,
                         "a path or a variable of the template is not in UTF-8");
    AUTO(closep) int plan_fd = system_memory_file(span_of(text));
    if (plan_fd < 0)
        return error_errno(err, "cannot prepare a sandbox");

    AUTO(list_free) struct list argv = {0};
    list_add(&argv, system_beside_executable(CONTAINER_PROGRAM));
    list_add(&argv, text_format("%d", next_fd_number(&launch)));
    pass_fd(&launch, plan_fd);
    pass_fd(&launch, launch.user_namespace_fd);
    launch.argv = argv.items;
    launch.account = NULL;
    launch.user_namespace_fd = 0;
    return process_tree_spawn(leader->tree, &launch, pid, err);
}

bool leader_spawn(const struct leader *leader, pid_t *pid, struct error *err)
{
    const struct container_spec *spec = &leader->spec;
    struct spawn_plan launch = {
        .cwd = "/",
        .variables = &(struct list){0},
        .input_fd = leader->handshake_fd,
        .output_fd = leader->output_fd,
        .error_fd = leader->output_fd,
        .more_fds = {spec->command_fds[0], spec->command_fds[1]},
        .descriptor_limit = &leader->host->descriptor_limit,
        .account = leader->host->account,
        .user_namespace_fd = spec->user_namespace_fd,
    };
    if (spec->options == NULL) {
        add_memory_cgroup_to_plan(spec->plan, leader->memory);
        return spawn_with_plan(leader, launch, pid, err);
    }

    /* The options go in a file because they include variables, which `ps` would show. */
    AUTO(closep) int options_fd = system_memory_file_of_list(spec->options);
    if (options_fd < 0)
        return error_errno(err, "cannot prepare a sandbox");
    AUTO(list_free) struct list argv = make_bwrap_command(leader, next_fd_number(&launch));
    pass_fd(&launch, options_fd);
    launch.argv = argv.items;
    if (spec->plan == NULL)
        return process_tree_spawn(leader->tree, &launch, pid, err);
    add_bwrap_to_plan(spec->plan, &launch);
    return spawn_with_plan(leader, launch, pid, err);
}
