#include "gateway/builds/build.h"

#include "gateway/builds/step_effects.h"
#include "gateway/storage/sync.h"
#include "gateway/templates/sizes.h"
#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

#include <fcntl.h>
#include <sys/param.h>

static struct build_step *current_step(const struct build *build)
{
    return &build->request.steps[build->step_index];
}

/* Ending. */

static void end(struct build *build, const char *outcome)
{
    build->state = BUILD_ENDED;
    event_del(build->deadline);
    timer_start(build->ended_event, 0);
    const struct log_field fields[] = {
        {.name = "build", .text = build->template.build_id},
        {.name = "template", .text = build->template.names.items[0]},
        {.name = "status", .text = outcome},
        {0},
    };
    log_event("build_ended", fields);
}

/*
 * Returns where the build is, as the SDKs name it, and sets *description to the same in words. The
 * caller frees both.
 */
static char *describe_current_step(const struct build *build, char **description)
{
    if (build->template.layer.stack.count == 0) {
        const struct build_request *request = &build->request;
        *description = request->from_template != NULL
                           ? text_format("FROM TEMPLATE %s", request->from_template)
                           : text_format("FROM %s", request->from_image);
        return text_copy("base");
    }
    if (build->step_index == build->request.step_count) {
        *description = text_copy("the start and ready commands");
        return text_copy("finalize");
    }
    AUTO(freep) char *step = step_describe(current_step(build));
    *description = text_format("step %zu (%s)", build->step_index + 1, step);
    return text_format("%zu", build->step_index + 1);
}

static void fail(struct build *build, const char *why)
{
    AUTO(freep) char *description = NULL;
    AUTO(freep) char *step = describe_current_step(build, &description);
    AUTO(freep) char *summary = text_format("The build failed at %s: %s", description, why);
    struct span output = build_log_recent_output(&build->log);
    AUTO(freep)
    char *message = text_format("%s%s%.*s", summary, output.size > 0 ? "\n" : "", (int)output.size,
                                output.data);
    build_log_add(&build->log, "error", "%s", summary);
    struct error err;
    if (!records_fail_build(build_store(build), build->template.build_id, message, step, &err))
        log_line("%s", err.text);
    end(build, "error");
}

static bool succeed(struct build *build, struct error *err)
{
    const struct sandbox_template *template = &build->template;
    build_log_add(&build->log, "info", "Built %s", template->names.items[0]);
    if (!records_finish_build(build_store(build), template->build_id, &template->layer,
                              template->config, err))
        return false;
    end(build, "ready");

    /* Finding the template starts its spares. */
    AUTO(freep) char *reference = text_format("%s:%s", template->id, template->build_id);
    const struct sandbox_template *found;
    struct error why;
    if (sandbox_pool_find_template(build->settings->pool, reference, &found, &why))
        sandbox_pool_evict_templates(build->settings->pool);
    return true;
}

/* Jobs. */

static void on_job_ended(void *arg, const struct error *failure);

static struct build_job_owner job_owner(struct build *build)
{
    return (struct build_job_owner){
        .settings = sandbox_pool_sandbox_settings(build->settings->pool),
        .log = &build->log,
        .ended = on_job_ended,
        .arg = build,
    };
}

bool build_run_program(struct build *build, struct spawn_plan plan, struct error *err)
{
    return build_job_run_program(job_owner(build), plan, &build->job, err);
}

static bool run_sandbox(struct build *build, enum build_state state, struct image_task task,
                        struct error *err)
{
    build->state = state;
    return build_job_run_sandbox(job_owner(build), &build->template, task, &build->job, err);
}

static bool run_step(struct build *build, struct error *err)
{
    const struct image_task task = {
        .action = step_type_name(current_step(build)->type),
        .args = &current_step(build)->args,
        .files = build->scratch_path,
        .makes_layer = true,
    };
    return run_sandbox(build, BUILD_STEPPING, task, err);
}

static bool unpack_upload(struct build *build, struct error *err)
{
    struct store *store = build_store(build);
    AUTO(freep)
    char *path = system_absolute_path(current_step(build)->files_hash, store->uploads_directory);
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, ERROR_NOT_FOUND, "its files have not been uploaded");
    build->state = BUILD_UNPACKING;
    build->scratch_path = store_scratch_path(store);
    AUTO(list_free) struct list argv = {0};
    list_add(&argv, system_beside_executable(STORAGE_PROGRAM));
    LIST_ADD(&argv, "unpack", build->scratch_path);
    list_add(&argv, text_format("%d", MIN(build->settings->max_image_mb, build->template.disk_mb)));
    LIST_ADD(&argv, "0");
    const struct spawn_plan plan = {
        .argv = argv.items, .variables = &(struct list){0}, .input_fd = fd};
    return build_run_program(build, plan, err);
}

static void clear_job(struct build *build)
{
    build_job_free(build->job);
    build->job = NULL;
}

static void clear_scratch_path(struct build *build)
{
    if (build->scratch_path != NULL && unlink(build->scratch_path) < 0)
        store_discard(build_store(build), build->scratch_path);
    text_replace(&build->scratch_path, NULL);
}

/* Going from step to step. */

static bool cache_layer(struct build *build, struct error *err)
{
    return records_cache_step(build_store(build), build->cache_key, build->template.id,
                              &build->template.layer, err);
}

/*
 * Sets the cache key. Returns true, having taken the cached layer, if there is one and it may be
 * used.
 */
static bool take_from_cache(struct build *build, const char *action, const struct build_step *step)
{
    free(build->cache_key);
    build->cache_key = step_cache_key(&build->template, action, step);
    if (build->request.is_forced)
        return false;
    struct error ignored;
    return records_find_cached_step(build_store(build), build->cache_key, &build->template.layer) &&
           cache_layer(build, &ignored);
}

static void complete_step(struct build *build)
{
    step_apply(current_step(build), &build->template);
    build->step_index++;
}

/* Completes the current step at once, or else starts a job. */
static bool begin_step(struct build *build, struct error *err)
{
    struct build_step *step = current_step(build);
    if (build->template.layer.stack.count >= LAYER_MAX_DEPTH &&
        !take_from_cache(build, "merge", NULL))
        return run_sandbox(build, BUILD_MERGING, (struct image_task){.makes_layer = true}, err);

    build->request.is_forced |= step->is_forced; /* for the later steps too */
    step_resolve(step, &build->template);
    bool is_cached =
        step->type != STEP_ENV && take_from_cache(build, step_type_name(step->type), step);
    AUTO(freep) char *description = step_describe(step);
    build_log_add(&build->log, "info", "%s[%zu/%zu] %s", is_cached ? "CACHED " : "",
                  build->step_index + 1, build->request.step_count, description);
    if (is_cached || step->type == STEP_ENV) {
        complete_step(build);
        return true;
    }
    return step->type == STEP_COPY ? unpack_upload(build, err) : run_step(build, err);
}

/* What the start command writes here is not kept, because it runs again in each sandbox. */
static bool finalize(struct build *build, struct error *err)
{
    json_t *config = build->template.config;
    if (build->request.start != NULL)
        json_object_set_new(config, "start", json_string(build->request.start));
    if (build->request.ready != NULL)
        json_object_set_new(config, "ready", json_string(build->request.ready));
    bool has_commands =
        json_object_get(config, "start") != NULL || json_object_get(config, "ready") != NULL;
    if (!has_commands || take_from_cache(build, "finalize", NULL))
        return succeed(build, err);
    build_log_add(&build->log, "info", "Trying the start and ready commands");
    return run_sandbox(build, BUILD_FINALIZING, (struct image_task){.action = "finalize"}, err);
}

/* Goes on until there is a job to wait for, or the build has ended. */
static bool advance(struct build *build, struct error *err)
{
    while (build->job == NULL && build->step_index < build->request.step_count)
        if (!begin_step(build, err))
            return false;
    return build->job != NULL || finalize(build, err);
}

/* Keeps what the job has made, and goes on. */
static bool continue_after_job(struct build *build, struct error *err)
{
    struct layer *layer = &build->template.layer;
    if (build->state == BUILD_MERGING || build->state == BUILD_STEPPING) {
        const char *parent_id = build->state == BUILD_STEPPING ? layer_id(layer) : NULL;
        if (!layer_add(build_store(build), build_job_directory(build->job), parent_id, 0, layer,
                       err) ||
            !store_sync(build_store(build), STORE_RECORDS, err) || !cache_layer(build, err))
            return false;
    }
    clear_job(build);
    if (build->state == BUILD_UNPACKING)
        return run_step(build, err);
    if (build->state == BUILD_FINALIZING)
        return cache_layer(build, err) && succeed(build, err);

    clear_scratch_path(build);
    if (build->state == BUILD_STEPPING)
        complete_step(build);
    if (build->state == BUILD_PULLING && !build_base_find(build, true, err))
        return false;
    return advance(build, err);
}

static void on_job_ended(void *arg, const struct error *failure)
{
    struct build *build = arg;
    struct error err;
    if (build->cancelled_because != NULL)
        fail(build, build->cancelled_because);
    else if (failure != NULL)
        fail(build, failure->text);
    else if (!continue_after_job(build, &err))
        fail(build, err.text);
    if (build->state == BUILD_ENDED)
        clear_job(build);
}

/* The build as a whole. */

static bool start(struct build *build, struct error *err)
{
    build->state = BUILD_PULLING;
    if (!build_base_find(build, false, err))
        return false;
    return build->template.config != NULL ? advance(build, err) : build_base_pull(build, err);
}

void build_run(struct build *build)
{
    if (build->settings->timeout_ms > 0)
        timer_start(build->deadline, build->settings->timeout_ms);
    const struct sandbox_template *template = &build->template;
    build_log_add(&build->log, "info", "Building %s, with %lld MiB of memory and %d MiB of disk",
                  template->names.items[0], sizes_memory_mb(template->limits), template->disk_mb);
    struct error err;
    if (!start(build, &err))
        fail(build, err.text);
}

void build_cancel(struct build *build, const char *why)
{
    if (build->state == BUILD_ENDED)
        return;
    build->cancelled_because = why;
    if (build->job != NULL)
        build_job_kill(build->job);
    else
        fail(build, why);
}

static void on_deadline(evutil_socket_t fd, short what, void *build)
{
    build_cancel(build, "the build took longer than --build-timeout");
}

struct build *build_new(const struct builder_settings *settings, struct event *ended_event)
{
    struct build *build = NEW(struct build);
    *build = (struct build){
        .state = BUILD_WAITING,
        .settings = settings,
        .deadline = timer_new(settings->catalog->planner->host->base, on_deadline, build),
        .ended_event = ended_event,
    };
    return build;
}

bool build_prepare(struct build *build, const char *id, struct span body, struct error *err)
{
    if (!build_request_parse(body, &build->request, err) ||
        !catalog_load(build->settings->catalog, id, &build->template, err))
        return false;
    build->log =
        (struct build_log){.store = build_store(build), .build_id = build->template.build_id};
    return true;
}

void build_free(struct build *build)
{
    clear_job(build);
    clear_scratch_path(build);
    build_request_free(&build->request);
    build_log_free(&build->log);
    template_free(&build->template);
    free(build->cache_key);
    event_free(build->deadline);
    free(build);
}
