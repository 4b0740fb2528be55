#include "server/contexts/saving.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/memory.h"

struct saving_job {
    struct job job;
    bool is_restore;
    char *path;
    int deadline_ms;
    struct restore_options options;
    bool has_started;
    saving_callback *callback;
    void *arg;
};

static struct saving_job *saving_of(struct job *job)
{
    return CONTAINER_OF(job, struct saving_job, job);
}

bool saving_check_language(const struct context *context, struct error *err)
{
    const struct language *language = context_language(context);
    if (language->pool == NULL)
        return error_set(err, ERROR_INVALID,
                         "Only cellrun's Python kernel can save its state, and this is %s",
                         language->name);
    return true;
}

static void report_and_free(struct saving_job *saving, struct span report, const struct error *err)
{
    saving->callback(saving->arg, saving->job.context, report, err);
    free(saving->path);
    free(saving);
}

static void start(struct job *job)
{
    struct saving_job *saving = saving_of(job);
    AUTO(buffer_free) struct buffer content = {0};
    emit_begin_object(&content);
    emit_text_member(&content, "path", saving->path);
    emit_integer_member(&content, "count", context_status(job->context).execution_count);
    emit_integer_member(&content, "deadline_ms", saving->deadline_ms);
    emit_bool_member(&content, "keeps_cwd", saving->options.keeps_cwd);
    emit_bool_member(&content, "keeps_random_state", !saving->options.reseeds);
    emit_end_object(&content);
    saving->has_started = true;
    kernel_request(context_kernel(job->context),
                   saving->is_restore ? "cellrun_restore_request" : "cellrun_save_request",
                   (struct message){.content = buffer_span(&content)});
}

static bool interrupt(struct job *job)
{
    if (saving_of(job)->has_started)
        kernel_interrupt(context_kernel(job->context));
    return saving_of(job)->has_started;
}

static int read_integer(struct span reply, const char *name)
{
    struct span number = scan_member(reply, name);
    return scan_type(number) == SCAN_NUMBER ? (int)strtol(number.data, NULL, 10) : 0;
}

static bool check_reply(const struct saving_job *saving, struct span reply, struct error *err)
{
    if (scan_is(scan_member(reply, "status"), "ok") &&
        scan_type(scan_member(reply, "report")) == SCAN_OBJECT)
        return true;
    AUTO(buffer_free) struct buffer why = {0};
    scan_decode(scan_member(reply, "evalue"), &why);
    int errnum = read_integer(reply, "errno");
    return error_set(err, errnum == ENOSPC || errnum == EDQUOT ? ERROR_NO_SPACE : ERROR_INVALID,
                     "Cannot %s %.1000s: %s", saving->is_restore ? "restore" : "save to",
                     saving->path, why.size > 0 ? buffer_text(&why) : "the kernel gave no answer");
}

static void on_request_finished(struct job *job, struct span reply)
{
    struct saving_job *saving = saving_of(job);
    context_remove_job(job);
    struct error err;
    if (!check_reply(saving, reply, &err)) {
        report_and_free(saving, (struct span){0}, &err);
        return;
    }
    if (saving->is_restore) {
        AUTO(buffer_free) struct buffer cwd = {0};
        scan_decode(scan_member(reply, "cwd"), &cwd);
        context_adopt_restored(job->context, read_integer(reply, "count"),
                               saving->options.adopts_cwd ? buffer_text(&cwd) : NULL);
    }
    report_and_free(saving, scan_member(reply, "report"), NULL);
}

static void fail(struct job *job, const struct job_failure *failure)
{
    report_and_free(saving_of(job), (struct span){0}, &failure->error);
}

static struct job *submit(struct context *context, const char *path, struct saving_job fields)
{
    static const struct job_ops ops = {
        .start = start,
        .request_finished = on_request_finished,
        .interrupt = interrupt,
        .fail = fail,
    };
    struct saving_job *saving = NEW(struct saving_job);
    *saving = fields;
    saving->job.ops = &ops;
    saving->path = text_copy(path);
    context_submit(context, &saving->job);
    return &saving->job;
}

struct job *saving_save(struct context *context, const char *path, int deadline_ms,
                        saving_callback *callback, void *arg)
{
    return submit(
        context, path,
        (struct saving_job){.deadline_ms = deadline_ms, .callback = callback, .arg = arg});
}

void saving_restore(struct context *context, const char *path, struct restore_options options,
                    saving_callback *callback, void *arg)
{
    submit(context, path,
           (struct saving_job){
               .is_restore = true, .options = options, .callback = callback, .arg = arg});
}

void saving_cancel(struct job *job)
{
    if (!context_withdraw_job(job))
        interrupt(job);
}
