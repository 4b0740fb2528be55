#include "gateway/builds/build_job.h"

#include "gateway/sandboxes/connectivity.h"
#include "gateway/templates/sizes.h"
#include "support/memory.h"

#include <fcntl.h>

struct build_job {
    struct build_job_owner owner;

    /* A program. */
    struct process_tree *tree;
    struct tail *output;

    /* A sandbox. */
    const struct sandbox_template *template;
    json_t *plan;
    struct container *container;
    struct network *network;
    struct egress *egress;
};

static void on_output(void *log, struct span bytes)
{
    build_log_add_output(log, bytes);
}

static void report_status(const struct build_job *job, int status)
{
    const struct sandbox_template *template = job->template;
    struct error err;
    if (template != NULL && status == 128 + SIGKILL)
        error_set(
            &err, ERROR_INVALID,
            "exit status %d; it was killed, perhaps for passing the build's memory_mb of %lld",
            status, sizes_memory_mb(template->limits));
    else if (template != NULL && status == 128 + SIGXFSZ)
        error_set(&err, ERROR_INVALID, "exit status %d; a file passed the disk_mb of %d", status,
                  template->disk_mb);
    else
        error_set(&err, ERROR_INVALID, "exit status %d", status);
    job->owner.ended(job->owner.arg, status == 0 ? NULL : &err);
}

/* A program. */

static void on_tree_changed(void *arg)
{
    struct build_job *job = arg;
    struct exit_status exit_status;
    if (!process_tree_has_exited(job->tree, &exit_status) || process_tree_is_signalling(job->tree))
        return;
    tail_read_now(job->output);
    report_status(job, exit_status_as_shell(exit_status));
}

bool build_job_run_program(struct build_job_owner owner, struct spawn_plan plan,
                           struct build_job **out, struct error *err)
{
    struct host *host = owner.settings->host;
    struct build_job *job = NEW(struct build_job);
    *job = (struct build_job){.owner = owner,
                              .tree = process_tree_new(&host->process_trees, on_tree_changed, job)};
    *out = job;
    AUTO(closep) int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    AUTO(closep) int error_fd = -1;
    if (!tail_new(host->base, &job->output, &error_fd, err))
        return false;
    tail_listen(job->output, on_output, owner.log);
    plan.cwd = "/";
    plan.output_fd = null_fd;
    plan.error_fd = error_fd;
    plan.descriptor_limit = &host->descriptor_limit;
    pid_t pid;
    return process_tree_spawn(job->tree, &plan, &pid, err);
}

/* A sandbox. */

static void report_refusal(void *log, const char *message)
{
    AUTO(freep) char *line = text_format("%s\n", message);
    build_log_add_output(log, span_of(line));
}

static void on_network_changed(void *arg, const struct error *failure)
{
    struct build_job *job = arg;
    const struct egress_spec spec = {
        .service = job->owner.settings->egress,
        .template = job->template,
        .pid = container_init_pid(job->container),
        .report = report_refusal,
        .arg = job->owner.log,
    };
    struct error err;
    if (failure != NULL)
        container_fail(job->container, failure);
    else if (!egress_enforce(&job->egress, spec,
                             (struct egress_rules){.template_policy = job->template->network},
                             &err))
        container_fail(job->container, &err);
    else
        container_release(job->container);
}

static void on_container_started(void *arg, struct container_init init)
{
    static const struct network_observer observer = {.opened = on_network_changed,
                                                     .lost = on_network_changed};
    struct build_job *job = arg;
    struct error err;
    if (job->owner.settings->slirp4netns_path == NULL)
        container_release(job->container);
    else if (!network_open(connectivity_network_spec(job->owner.settings, job->template, init.pid),
                           &observer, job, &job->network, &err))
        container_fail(job->container, &err);
}

static void on_container_ended(void *arg, const struct error *why)
{
    struct build_job *job = arg;
    int status = container_exit_status(job->container);
    if (status >= 0)
        report_status(job, status);
    else
        job->owner.ended(job->owner.arg, why);
}

bool build_job_run_sandbox(struct build_job_owner owner, const struct sandbox_template *template,
                           struct image_task task, struct build_job **out, struct error *err)
{
    static const struct container_observer observer = {.started = on_container_started,
                                                       .ended = on_container_ended};
    task.sandbox_id = template->build_id;
    task.shm_mb = sizes_usual_tmpfs_mb(template->limits);
    struct build_job *job = NEW(struct build_job);
    *job = (struct build_job){.owner = owner,
                              .template = template,
                              .plan = planner_plan_image(owner.settings->planner, template, task)};
    *out = job;
    const struct container_spec spec = {
        .sandbox_id = task.sandbox_id, .plan = job->plan, .limits = template->limits};
    if (!container_start(owner.settings->host, spec, &observer, job, &job->container, err))
        return false;
    container_listen_to_output(job->container, on_output, owner.log);
    return true;
}

const char *build_job_directory(const struct build_job *job)
{
    return planner_directory_of(job->plan);
}

/* Either. */

void build_job_kill(struct build_job *job)
{
    if (job->container != NULL)
        container_kill(job->container);
    if (job->tree != NULL)
        process_tree_signal(job->tree, SIGKILL);
}

void build_job_free(struct build_job *job)
{
    if (job == NULL)
        return;
    build_job_kill(job);
    process_tree_free(job->tree);
    tail_free(job->output);
    egress_free(job->egress);
    network_free(job->network);
    if (job->container != NULL)
        container_free(job->container);
    planner_discard(job->owner.settings->planner, job->plan);
    free(job);
}
