#include "server/pool/fork_server_manager.h"

#include "server/pool/fork_server.h"
#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

#include <signal.h>
#include <sys/param.h>

enum {
    LONGEST_PAUSE_MS = 60000
};

/* A kernel that waits for its process. */
struct order {
    struct kernel *kernel; /* NULL once its owner has freed it */
    char *cwd;
    STAILQ_ENTRY(order) link;
};

struct forge {
    const struct supervisor *supervisor;
    struct python_settings settings;
    const char *cwd;
    void (*changed)(void *arg);
    void *arg;

    struct warm_template *serving;
    struct warm_template *building;
    struct list modules; /* of `building`: those to preload that have not failed */
    bool is_preloading;

    STAILQ_HEAD(, order) orders;
    bool is_first_order_out;
    struct event *tell; /* calls `changed` */
    int64_t built_at_ms;
    long pause_ms; /* before the next rebuild, should this template end soon too */
    struct event *pause;
};

/* Orders. */

static void fail_kernel(struct kernel *kernel, const char *cause)
{
    AUTO(freep) char *why = text_format("could not be made: %s", cause);
    kernel_kill(kernel, why);
}

void forge_supply_cold(struct forge *forge, struct kernel *kernel, const char *cwd)
{
    AUTO(kernelspec_free) struct kernelspec spec = python_spec_for_server(&forge->settings);
    struct error err;
    if (!kernel_spawn(kernel, &spec, cwd, &err))
        fail_kernel(kernel, err.text);
}

static void order_freep(struct order **order)
{
    if ((*order)->kernel != NULL)
        kernel_track((*order)->kernel, NULL);
    free((*order)->cwd);
    free(*order);
}

static struct order *take_order(struct forge *forge)
{
    struct order *order = STAILQ_FIRST(&forge->orders);
    STAILQ_REMOVE_HEAD(&forge->orders, link);
    forge->is_first_order_out = false;
    return order;
}

static void place_orders(struct forge *forge)
{
    while (!forge->is_first_order_out && !STAILQ_EMPTY(&forge->orders)) {
        struct kernel *kernel = STAILQ_FIRST(&forge->orders)->kernel;
        if (kernel != NULL && forge->serving != NULL) {
            forge->is_first_order_out = true;
            template_order(forge->serving, kernel_connection_file(kernel));
            return;
        }
        AUTO(order_freep) struct order *order = take_order(forge);
        if (kernel != NULL)
            forge_supply_cold(forge, kernel, order->cwd);
    }
}

void forge_supply(struct forge *forge, struct kernel *kernel, const char *cwd)
{
    struct order *order = NEW(struct order);
    *order = (struct order){.kernel = kernel, .cwd = text_copy(cwd)};
    kernel_track(kernel, &order->kernel);
    STAILQ_INSERT_TAIL(&forge->orders, order, link);
    place_orders(forge);
}

static void on_forked(void *arg, pid_t pid, const char *why)
{
    struct forge *forge = arg;
    if (!forge->is_first_order_out)
        return;
    AUTO(order_freep) struct order *order = take_order(forge);
    struct error err;
    if (order->kernel == NULL) {
        if (pid > 0 && processes_status(pid).parent == getpid())
            kill(pid, SIGKILL);
    } else if (pid <= 0) {
        fail_kernel(order->kernel, why);
    } else if (!kernel_adopt(order->kernel, pid, KERNEL_START_DEADLINE_MS, &err)) {
        fail_kernel(order->kernel, err.text);
    }
    place_orders(forge);
}

/* Templates. */

static void on_ready(void *arg, struct warm_template *warm);
static void on_ended(void *arg, struct warm_template *warm, const char *module, const char *why);

static void build(struct forge *forge, bool preloading)
{
    static const struct template_observer observer = {on_ready, on_forked, on_ended};

    forge->is_preloading = preloading;
    if (preloading && forge->modules.count == 0)
        return;
    const struct list *modules = preloading ? &forge->modules : &(struct list){0};
    AUTO(kernelspec_free)
    struct kernelspec spec = python_spec_for_fork_server(&forge->settings, modules);
    struct error err;
    if (!template_start(forge->supervisor, &spec, forge->cwd, &observer, forge, &forge->building,
                        &err)) {
        log_line("no template, so contexts start cold: %s", err.text);
        event_active(forge->tell, EV_TIMEOUT, 0);
    }
}

/* A module that failed is tried again, since the cause may have been installed away. */
static void rebuild(struct forge *forge)
{
    forge->built_at_ms = system_monotonic_ms();
    template_freep(&forge->building);
    list_free(&forge->modules);
    list_add_all(&forge->modules, forge->settings.preload);
    build(forge, false);
}

static void on_pause_over(evutil_socket_t fd, short what, void *arg)
{
    rebuild(arg);
}

/* At once the first time. A template that keeps ending is tried ever more rarely. */
static void rebuild_in_a_while(struct forge *forge)
{
    if (evtimer_pending(forge->pause, NULL))
        return;
    if (system_monotonic_ms() - forge->built_at_ms > LONGEST_PAUSE_MS)
        forge->pause_ms = 0;
    timer_start(forge->pause, forge->pause_ms);
    forge->pause_ms = MIN(2 * forge->pause_ms + 250, LONGEST_PAUSE_MS);
}

static void replace_serving(struct forge *forge, struct warm_template *next)
{
    template_freep(&forge->serving);
    forge->serving = next;
    if (forge->is_first_order_out) {
        /*
         * A copy whose pid we never learned may hold this kernel's sockets.
         * Its owner starts over.
         */
        AUTO(order_freep) struct order *order = take_order(forge);
        if (order->kernel != NULL)
            fail_kernel(order->kernel, "its template ended");
    }
    place_orders(forge);
}

static void on_ready(void *arg, struct warm_template *warm)
{
    struct forge *forge = arg;
    replace_serving(forge, warm);
    forge->building = NULL;
    if (forge->is_preloading)
        log_line("preloaded %zu of %zu modules", forge->modules.count,
                 forge->settings.preload->count);
    else
        build(forge, true);
    event_active(forge->tell, EV_TIMEOUT, 0);
}

static void on_ended(void *arg, struct warm_template *warm, const char *module, const char *why)
{
    struct forge *forge = arg;
    if (warm == forge->serving) {
        log_line("the template ended, so contexts start cold until it is rebuilt: %s", why);
        replace_serving(forge, NULL);
        template_freep(&forge->building);
        rebuild_in_a_while(forge);
        return;
    }

    template_freep(&forge->building);
    if (module != NULL) {
        log_line("left %s out of the preload: %s", module, why);
        list_remove(&forge->modules, module);
        build(forge, true);
    } else if (forge->serving == NULL) {
        event_active(forge->tell, EV_TIMEOUT, 0); /* a cold start will say what is wrong */
    }
}

static void on_tell(evutil_socket_t fd, short what, void *arg)
{
    struct forge *forge = arg;
    forge->changed(forge->arg);
}

void forge_renew_if_needed(struct forge *forge)
{
    if (forge->serving != NULL && template_is_stale(forge->serving)) {
        replace_serving(forge, NULL);
        rebuild(forge);
    } else if (forge->serving == NULL && forge->building == NULL) {
        rebuild_in_a_while(forge);
    }
}

bool forge_is_ready(const struct forge *forge)
{
    return forge->serving != NULL;
}

struct forge *forge_new(const struct supervisor *supervisor, struct python_settings settings,
                        const char *cwd, void (*changed)(void *arg), void *arg)
{
    struct forge *forge = NEW(struct forge);
    *forge = (struct forge){
        .supervisor = supervisor,
        .settings = settings,
        .cwd = cwd,
        .changed = changed,
        .arg = arg,
        .orders = STAILQ_HEAD_INITIALIZER(forge->orders),
        .tell = timer_new(supervisor->base, on_tell, forge),
        .pause = timer_new(supervisor->base, on_pause_over, forge),
    };
    rebuild(forge);
    return forge;
}

void forge_free(struct forge *forge)
{
    while (!STAILQ_EMPTY(&forge->orders)) {
        AUTO(order_freep) struct order *order = take_order(forge);
    }
    template_freep(&forge->serving);
    template_freep(&forge->building);
    list_free(&forge->modules);
    event_free(forge->tell);
    event_free(forge->pause);
    free(forge);
}
