#include "gateway/builds/builder.h"

#include "gateway/builds/build.h"
#include "support/log.h"
#include "support/timer.h"

struct builder {
    struct builder_settings settings;
    TAILQ_HEAD(, build)
    builds; /* the oldest first, so the running ones come before the waiting ones */
    struct event *queue_event; /* runs the queue, outside the callbacks of builds */
};

static void on_queue_event(evutil_socket_t fd, short what, void *arg)
{
    struct builder *builder = arg;
    int running_count = 0;
    struct build *next;
    for (struct build *build = TAILQ_FIRST(&builder->builds); build != NULL; build = next) {
        next = TAILQ_NEXT(build, link);
        if (build->state == BUILD_ENDED) {
            TAILQ_REMOVE(&builder->builds, build, link);
            build_free(build);
            catalog_collect_layers(builder->settings.catalog);
        } else if (running_count++ < builder->settings.max_builds &&
                   build->state == BUILD_WAITING) {
            build_run(build);
        }
    }
}

struct builder *builder_new(struct builder_settings settings)
{
    struct builder *builder = NEW(struct builder);
    builder->settings = settings;
    TAILQ_INIT(&builder->builds);
    builder->queue_event =
        timer_new(settings.catalog->planner->host->base, on_queue_event, builder);
    return builder;
}

static int count_unended(const struct builder *builder)
{
    int count = 0;
    const struct build *build;
    TAILQ_FOREACH(build, &builder->builds, link)
        if (build->state != BUILD_ENDED)
            count++;
    return count;
}

bool builder_start(struct builder *builder, const char *build_id, struct span body,
                   struct error *err)
{
    struct store *store = builder->settings.catalog->planner->store;
    if (!records_start_build(store, build_id, err))
        return false;
    struct build *build = build_new(&builder->settings, builder->queue_event);
    if (!build_prepare(build, build_id, body, err)) {
        build_free(build);
        struct error why;
        if (!records_fail_build(store, build_id, err->text, NULL, &why))
            log_line("%s", why.text);
        return false;
    }
    if (count_unended(builder) >= builder->settings.max_builds)
        build_log_add(&build->log, "info", "Waiting for other builds to end (--max-builds is %d)",
                      builder->settings.max_builds);
    TAILQ_INSERT_TAIL(&builder->builds, build, link);
    timer_start(builder->queue_event, 0);
    return true;
}

void builder_cancel(struct builder *builder, const char *template_id, const char *why)
{
    struct build *build;
    TAILQ_FOREACH(build, &builder->builds, link)
        if (template_id == NULL || strcmp(build->template.id, template_id) == 0)
            build_cancel(build, why);
}

bool builder_is_busy(const struct builder *builder)
{
    return !TAILQ_EMPTY(&builder->builds);
}

void builder_free(struct builder *builder)
{
    struct build *next;
    for (struct build *build = TAILQ_FIRST(&builder->builds); build != NULL; build = next) {
        next = TAILQ_NEXT(build, link);
        build_free(build);
    }
    event_free(builder->queue_event);
    free(builder);
}
