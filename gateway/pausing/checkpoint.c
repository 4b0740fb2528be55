#include "gateway/pausing/checkpoint.h"

#include "gateway/isolation/container.h"
#include "gateway/pausing/origins.h"
#include "gateway/storage/saved_files.h"
#include "protocol/document.h"
#include "protocol/e2b/checkpoint.h"
#include "support/system.h"
#include "support/timer.h"

enum {
    ANSWER_MARGIN_MS = 2000, /* beyond the deadline, which the server keeps by itself */
    MAX_ANSWER_SIZE = 16 * 1024 * 1024,
};

/*
 * These hold the sockets and keys of kernels and cells, which are useless without their processes.
 */
#define RUNTIME_DIRECTORIES "/tmp/cellrun-kernel.??????", "/tmp/cellrun-tools.??????"

/* The sandbox may end at any time, so each step looks it up again. */
struct checkpoint {
    struct sandbox_pool *pool;
    const struct sandbox_settings *settings;
    char sandbox_id[SANDBOX_ID_SIZE];
    struct checkpoint_options options;
    checkpoint_done *done;
    void *arg;

    struct http_exchange *exchange;
    struct event *answer_deadline;
    struct buffer answer;
    struct work freezing;
    struct freezer freezer;
    char *directory; /* in the store's scratch directory */
    struct saved_state state;
};

void saved_state_free(struct store *store, struct saved_state *state)
{
    layer_release_and_collect(store, &state->files);
    json_decref(state->description);
    *state = (struct saved_state){0};
}

static struct store *store_of(const struct checkpoint *checkpoint)
{
    return checkpoint->settings->planner->store;
}

/* `err` is NULL on success. */
static void finish(struct checkpoint *checkpoint, const struct error *err)
{
    struct sandbox *sandbox = sandbox_pool_find(checkpoint->pool, checkpoint->sandbox_id);
    if (err != NULL && sandbox != NULL)
        sandbox_end_hold(sandbox);
    if (err != NULL)
        saved_state_free(store_of(checkpoint), &checkpoint->state);
    if (checkpoint->directory != NULL)
        store_discard(store_of(checkpoint), checkpoint->directory);
    checkpoint->done(checkpoint->arg, sandbox, checkpoint->state, err);

    event_free(checkpoint->answer_deadline);
    buffer_free(&checkpoint->answer);
    freezer_free(&checkpoint->freezer);
    free(checkpoint->directory);
    free(checkpoint);
}

/* Returns NULL, having finished the checkpoint, if the sandbox has ended. */
static struct sandbox *find_or_fail(struct checkpoint *checkpoint)
{
    struct sandbox *sandbox = sandbox_pool_find(checkpoint->pool, checkpoint->sandbox_id);
    if (sandbox != NULL)
        return sandbox;
    struct error err;
    error_set(&err, ERROR_NOT_FOUND, "the sandbox %s ended while it was being saved",
              checkpoint->sandbox_id);
    finish(checkpoint, &err);
    return NULL;
}

/* Copying the files. */

/* The new layer will replace the earlier one. */
static bool find_room(const struct checkpoint *checkpoint, long long *room_bytes, struct error *err)
{
    const struct checkpoint_options *options = &checkpoint->options;
    if (!store_room_bytes(store_of(checkpoint), options->max_store_mb, room_bytes, err))
        return false;
    if (options->earlier_layer_id != NULL)
        *room_bytes += layer_size_bytes(store_of(checkpoint), options->earlier_layer_id);
    return true;
}

/* The room is checked again, because other checkpoints may have taken it meanwhile. */
static bool keep_files(struct checkpoint *checkpoint, const struct sandbox *sandbox,
                       long long size_bytes, struct error *err)
{
    struct store *store = store_of(checkpoint);
    struct saved_state *state = &checkpoint->state;
    if (size_bytes == SAVED_FILES_UNCHANGED)
        return layer_acquire(store, checkpoint->options.earlier_layer_id, &state->files, err);
    long long room_bytes;
    if (!find_room(checkpoint, &room_bytes, err))
        return false;
    if (size_bytes > room_bytes)
        return error_set(err, ERROR_NO_SPACE, STORE_FULL_MESSAGE);
    state->has_new_files = true;
    return layer_add(store, checkpoint->directory, sandbox_base_layer_id(sandbox), size_bytes,
                     &state->files, err);
}

static void on_files_copied(void *arg, const char *output, const struct error *failure)
{
    struct checkpoint *checkpoint = arg;
    const struct sandbox *sandbox = find_or_fail(checkpoint);
    if (sandbox == NULL)
        return;
    struct error err;
    if (failure == NULL && !keep_files(checkpoint, sandbox, strtoll(output, NULL, 10), &err))
        failure = &err;
    finish(checkpoint, failure);
}

static bool copy_files(struct checkpoint *checkpoint, const struct sandbox *sandbox,
                       struct error *err)
{
    const struct checkpoint_options *options = &checkpoint->options;
    struct store *store = store_of(checkpoint);
    long long room_bytes;
    if (!find_room(checkpoint, &room_bytes, err))
        return false;
    AUTO(closep) int files_fd = container_open_files(sandbox->container);
    if (files_fd < 0)
        return error_errno(err, "cannot open the sandbox's files");
    AUTO(closep) int namespace_fd = container_open_mount_namespace(sandbox->container);

    checkpoint->directory = store_scratch_path(store);
    AUTO(list_free) struct list arguments = {0};
    LIST_ADD(&arguments, "save", checkpoint->directory);
    list_add(&arguments,
             options->earlier_layer_id != NULL
                 ? system_absolute_path(options->earlier_layer_id, store->layers_directory)
                 : text_copy(""));
    list_add(&arguments, text_format("%lld", room_bytes));
    LIST_ADD(&arguments, options->is_incremental ? "indexed" : "plain", RUNTIME_DIRECTORIES);
    if (options->is_files_only)
        LIST_ADD(&arguments, CHECKPOINT_DIRECTORY);
    const struct storage_job_spec spec = {
        .arguments = &arguments,
        .input_fd = files_fd,
        .extra_fd = namespace_fd >= 0 ? namespace_fd : 0,
        .done = on_files_copied,
        .arg = checkpoint,
    };
    return storage_job_start(store, &checkpoint->settings->host->process_trees, spec, NULL, err);
}

/* Freezing. */

static bool run_freezer(struct work *work, struct error *err)
{
    freezer_freeze(&CONTAINER_OF(work, struct checkpoint, freezing)->freezer);
    return true;
}

static void on_frozen(struct work *work, const struct error *failure)
{
    struct checkpoint *checkpoint = CONTAINER_OF(work, struct checkpoint, freezing);
    struct sandbox *sandbox = find_or_fail(checkpoint);
    if (sandbox == NULL)
        return;
    sandbox_adopt_freezer(sandbox, &checkpoint->freezer);
    struct error err;
    if (!copy_files(checkpoint, sandbox, &err))
        finish(checkpoint, &err);
}

/* `contexts` may be NULL. */
static void freeze(struct checkpoint *checkpoint, struct sandbox *sandbox, json_t *contexts)
{
    checkpoint->state.description = origins_describe(sandbox, contexts);
    checkpoint->freezer = container_make_freezer(sandbox->container);
    checkpoint->freezing =
        (struct work){.run = run_freezer, .done = on_frozen, .queue = WORK_QUEUE_PROCESSES};
    worker_pool_submit(checkpoint->settings->host->workers, &checkpoint->freezing);
}

/* Saving the contexts. The answer is untrusted: we only store it, log it and send it back in. */

static void go_on_after_answer(struct checkpoint *checkpoint, bool is_complete)
{
    http_exchange_free(checkpoint->exchange);
    event_del(checkpoint->answer_deadline);
    struct sandbox *sandbox = find_or_fail(checkpoint);
    if (sandbox == NULL)
        return;
    json_auto_t *answer = NULL;
    json_t *contexts = NULL;
    struct error err;
    if (is_complete && document_parse(buffer_span(&checkpoint->answer), &answer, &err))
        contexts = json_object_get(answer, "contexts");
    checkpoint->state.was_unresponsive = !json_is_array(contexts);
    if (checkpoint->state.was_unresponsive && checkpoint->options.requires_server) {
        error_set(&err, ERROR_UNAVAILABLE, "the sandbox's server did not answer");
        finish(checkpoint, &err);
        return;
    }
    freeze(checkpoint, sandbox, json_is_array(contexts) ? contexts : NULL);
}

static void on_answer_bytes(void *arg, struct evbuffer *bytes)
{
    struct checkpoint *checkpoint = arg;
    http_collect_body(&checkpoint->answer, bytes, MAX_ANSWER_SIZE + 1);
}

static void on_answer_ended(void *checkpoint, int status, const struct error *err)
{
    go_on_after_answer(checkpoint, err == NULL && status == HTTP_STATUS_OK);
}

static void on_answer_deadline(evutil_socket_t fd, short what, void *checkpoint)
{
    go_on_after_answer(checkpoint, false);
}

static void save_contexts(struct checkpoint *checkpoint, const struct sandbox *sandbox)
{
    static const struct http_client_observer observer = {.received = on_answer_bytes,
                                                         .ended = on_answer_ended};
    AUTO(freep) char *body = text_format("{\"deadline_ms\":%d}", checkpoint->options.deadline_ms);
    const struct http_client_request request = {
        .method = HTTP_METHOD_POST, .target = CHECKPOINT_SAVE_PATH, .body = span_of(body)};
    checkpoint->exchange = http_client_send(sandbox->upstream, request, &observer, checkpoint);
    timer_start(checkpoint->answer_deadline,
                (long)checkpoint->options.deadline_ms + ANSWER_MARGIN_MS);
}

void checkpoint_start(struct sandbox_pool *pool, struct sandbox *sandbox,
                      struct checkpoint_options options, checkpoint_done *done, void *arg)
{
    struct checkpoint *checkpoint = NEW(struct checkpoint);
    *checkpoint = (struct checkpoint){
        .pool = pool,
        .settings = sandbox->settings,
        .options = options,
        .done = done,
        .arg = arg,
        .answer_deadline = timer_new(sandbox->settings->host->base, on_answer_deadline, checkpoint),
    };
    memcpy(checkpoint->sandbox_id, sandbox->record.id, sizeof checkpoint->sandbox_id);
    sandbox_hold(sandbox);
    if (options.is_files_only)
        freeze(checkpoint, sandbox, NULL);
    else
        save_contexts(checkpoint, sandbox);
}
