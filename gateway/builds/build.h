/*
 * One build. It finds or pulls its base, runs each step in a sandbox whose changes become a layer,
 * and then tries the start and ready commands. Private to gateway/builds.
 */
#pragma once

#include "gateway/builds/build_job.h"
#include "gateway/builds/build_request.h"
#include "gateway/builds/builder.h"

enum build_state {
    BUILD_WAITING,
    BUILD_PULLING,
    BUILD_MERGING,   /* the layers so far become one, since there are too many */
    BUILD_UNPACKING, /* the upload of a COPY */
    BUILD_STEPPING,
    BUILD_FINALIZING,
    BUILD_ENDED, /* the outcome is recorded */
};

struct build {
    enum build_state state;
    const struct builder_settings *settings;
    struct build_request request;
    struct sandbox_template template; /* with the layer and the config so far */
    struct build_log log;
    size_t step_index;
    struct build_job *job; /* what the state waits for */
    char *cache_key;       /* of the job's result */
    char *scratch_path; /* the job's input: a registry's credentials, or unpacked files; or NULL */
    const char *cancelled_because;
    struct event *deadline;
    struct event *ended_event;
    TAILQ_ENTRY(build) link;
};

/*
 * Returns a waiting build. It borrows both arguments, and fires `ended_event` once it is
 * BUILD_ENDED.
 */
struct build *build_new(const struct builder_settings *settings, struct event *ended_event);

MUST_USE bool build_prepare(struct build *build, const char *id, struct span body,
                            struct error *err);

void build_run(struct build *build);

/* Fails the build, unless it has ended. `why` must be static. */
void build_cancel(struct build *build, const char *why);

void build_free(struct build *build);

/* For build_base.c and build.c. */

static inline struct store *build_store(const struct build *build)
{
    return build->settings->catalog->planner->store;
}

/* Runs a program as the build's job. */
MUST_USE bool build_run_program(struct build *build, struct spawn_plan plan, struct error *err);

/*
 * Gives the template the layer and the config of its base. Leaves it without them if a pull must
 * come first.
 */
MUST_USE bool build_base_find(struct build *build, bool has_pulled, struct error *err);

/* Starts the job that pulls the base. */
MUST_USE bool build_base_pull(struct build *build, struct error *err);
