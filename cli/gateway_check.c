#include "cli/gateway_check.h"

#include "gateway/isolation/prerequisites.h"
#include "support/log.h"
#include "support/memory.h"

#include <stdio.h>

/* The check of one template, while its sandbox is starting. */
struct template_check {
    struct gateway_check *check;
    const struct sandbox_template *template;
};

static void log_failed_check(const struct sandbox_template *template, const struct error *err)
{
    log_line("cannot start a sandbox of \"%s\": %s", template->names.items[0], err->text);
    if (err->kind != ERROR_FORBIDDEN ||
        (template->has_files_on_disk && strstr(err->text, "namespace") == NULL))
        return;
    log_line("the gateway never runs without isolation, which takes bubblewrap 0.8 and user "
             "namespaces; gateway.md in the manual has the settings for Docker and AppArmor");
    AUTO(freep) char *advice = prerequisites_namespace_advice();
    if (advice != NULL)
        log_line("%s", advice);
}

static void on_acquired(void *arg, struct sandbox *sandbox, const struct error *err)
{
    AUTO(freep) struct template_check *one = arg;
    struct gateway_check *check = one->check;
    if (check->loop->is_stopping)
        return;
    if (sandbox == NULL) {
        log_failed_check(one->template, err);
        loop_stop(check->loop, EXIT_FAILURE);
        return;
    }
    sandbox_kill(sandbox, "tried");
    if (++check->passed_count == check->templates->count)
        check->passed(check->arg);
}

void gateway_check_start(struct gateway_check *check)
{
    for (size_t i = 0; i < check->templates->count; i++) {
        const struct sandbox_template *template = &check->templates->items[i];
        struct template_check *one = NEW(struct template_check);
        *one = (struct template_check){.check = check, .template = template};
        const struct sandbox_spec spec = {.template = template, .is_startup_check = true};
        sandbox_pool_acquire(check->pool, spec, on_acquired, one);
    }
}

void gateway_check_print_result(const struct host *host, const char *why_no_network)
{
    if (why_no_network == NULL)
        printf("isolated sandboxes, with a network, and ");
    else
        printf("isolated sandboxes, without a network (%s), and ", why_no_network);
    if (cgroup_root_has_controller(host->cgroup_root, CONTROLLER_MEMORY))
        puts("with a cgroup for their limits");
    else
        printf("without a cgroup for their limits. %s.\n", cgroup_root_advice(host->cgroup_root));
}
