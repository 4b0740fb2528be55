#include "gateway/storage/storage_job.h"

#include "support/memory.h"
#include "support/system.h"

struct storage_job {
    struct process_tree *tree;
    int output_fd; /* a file in memory, as is error_fd */
    int error_fd;
    storage_job_done *done;
    void *arg;
    LIST_ENTRY(storage_job) link;
};

static void job_free(struct storage_job *job)
{
    LIST_REMOVE(job, link);
    process_tree_free(job->tree);
    closep(&job->output_fd);
    closep(&job->error_fd);
    free(job);
}

void storage_job_cancel(struct storage_job *job)
{
    if (job == NULL)
        return;
    process_tree_signal(job->tree, SIGKILL);
    job_free(job);
}

static void read_from_start(int fd, struct buffer *text)
{
    lseek(fd, 0, SEEK_SET);
    system_read(fd, SIZE_MAX, text);
}

/*
 * After a failure, the program's stdout has the error's kind as a number, and its stderr the text.
 */
static void read_error(const struct storage_job *job, struct exit_status exit_status,
                       const char *output, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    read_from_start(job->error_fd, &text);
    struct span message = span_trim(buffer_span(&text));
    unsigned long kind = strtoul(output, NULL, 10);
    AUTO(freep) char *how = exit_status_describe(exit_status);
    if (exit_status.signal != 0 || message.size == 0 || kind >= ERROR_KIND_COUNT)
        error_set(err, ERROR_SYSTEM, STORAGE_PROGRAM " %s", how);
    else
        error_set(err, (enum error_kind)kind, "%.*s", (int)message.size, message.data);
}

static void on_tree_changed(void *arg)
{
    struct storage_job *job = arg;
    struct exit_status exit_status;
    if (!process_tree_has_exited(job->tree, &exit_status))
        return;
    AUTO(buffer_free) struct buffer output = {0};
    read_from_start(job->output_fd, &output);
    bool has_failed = exit_status_as_shell(exit_status) != 0;
    struct error err;
    if (has_failed)
        read_error(job, exit_status, buffer_text(&output), &err);
    job->done(job->arg, buffer_text(&output), has_failed ? &err : NULL);
    job_free(job);
}

static bool spawn_program(struct storage_job *job, struct storage_job_spec spec, struct error *err)
{
    if (job->output_fd < 0 || job->error_fd < 0)
        return error_errno(err, "cannot start " STORAGE_PROGRAM);
    AUTO(list_free) struct list argv = {0};
    list_add(&argv, system_beside_executable(STORAGE_PROGRAM));
    list_add_all(&argv, spec.arguments);
    const struct spawn_plan plan = {
        .argv = argv.items,
        .cwd = "/",
        .variables = &(struct list){0},
        .input_fd = spec.input_fd,
        .output_fd = job->output_fd,
        .error_fd = job->error_fd,
        .more_fds = {spec.extra_fd},
    };
    pid_t pid;
    return process_tree_spawn(job->tree, &plan, &pid, err);
}

bool storage_job_start(struct store *store, const struct process_trees *trees,
                       struct storage_job_spec spec, struct storage_job **out, struct error *err)
{
    struct storage_job *job = NEW(struct storage_job);
    *job = (struct storage_job){
        .tree = process_tree_new(trees, on_tree_changed, job),
        .output_fd = system_memory_file(span_of("")),
        .error_fd = system_memory_file(span_of("")),
        .done = spec.done,
        .arg = spec.arg,
    };
    LIST_INSERT_HEAD(&store->jobs, job, link);
    if (!spawn_program(job, spec, err)) {
        job_free(job);
        return false;
    }
    if (out != NULL)
        *out = job;
    return true;
}

void storage_jobs_abort(struct store *store)
{
    struct error err;
    error_set(&err, ERROR_UNAVAILABLE, "the gateway is shutting down");
    struct storage_job *next;
    for (struct storage_job *job = LIST_FIRST(&store->jobs); job != NULL; job = next) {
        next = LIST_NEXT(job, link);
        job->done(job->arg, "", &err);
        storage_job_cancel(job);
    }
}
