/* cellrun doctor: starts each language's kernel as the server would, and runs a cell on it. */
#include "cli/command.h"
#include "cli/gateway_settings.h"
#include "common/process/spawn.h"
#include "protocol/scan.h"
#include "server/contexts/introspection.h"
#include "server/contexts/registry.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

struct settings {
    char *python;
    char *node;
};

static const struct option_row options[] = {INTERPRETER_OPTIONS(struct settings), {0}};

static void settings_free(struct settings *settings)
{
    free(settings->python);
    free(settings->node);
}

struct trial {
    struct context *context;
    int64_t start_ms;
    bool is_over;
    bool has_passed;
};

static void print_failure(const char *name, const char *why)
{
    const char *fix = language_fix(name);
    printf("FAILED   %s\n", why);
    if (fix != NULL)
        printf("%-21s%s\n", "", fix);
}

static void on_answered(void *arg, struct span reply, const struct error *err)
{
    struct trial *trial = arg;
    const struct language *language = context_language(trial->context);
    trial->is_over = true;
    trial->has_passed = scan_is(scan_member(reply, "status"), "ok");
    if (!trial->has_passed) {
        print_failure(language->name, err != NULL ? err->text : "The cell `1` ended in an error.");
        return;
    }
    struct span info = scan_member(kernel_info(context_kernel(trial->context)), "language_info");
    AUTO(buffer_free) struct buffer version = {0};
    scan_decode(scan_member(info, "version"), &version);
    printf("ok       %s on %s, %ld ms to a first result\n", buffer_text(&version),
           language_kernel_name(language), (long)(system_monotonic_ms() - trial->start_ms));
}

/* A language that is not installed is no failure; one that is installed must work. */
static bool try_language(struct registry *registry, const char *name)
{
    printf("%-11s ", name);
    fflush(stdout);
    struct trial trial = {.start_ms = system_monotonic_ms()};
    struct error err;
    if (!registry_create(registry, (struct context_order){.language = name}, &trial.context,
                         &err)) {
        bool is_missing = language_fix(name) != NULL; /* any other has a kernelspec */
        printf("%-8s %s\n", is_missing ? "missing" : "FAILED", err.text);
        return is_missing;
    }

    bool is_shell = strcmp(context_language(trial.context)->spec.language, "bash") == 0;
    AUTO(freep)
    char *cell = text_format("{\"code\":\"%s\",\"silent\":false,\"store_history\":false,"
                             "\"user_expressions\":{},\"allow_stdin\":false}",
                             is_shell ? "true" : "1");
    inquiry_submit(trial.context, "execute_request", span_of(cell), on_answered, &trial);
    struct event_base *base = context_base(trial.context);
    while (!trial.is_over)
        event_base_loop(base, EVLOOP_ONCE);
    return trial.has_passed;
}

static bool try_all(const struct supervisor *supervisor, const struct settings *settings)
{
    /* Without a pool, Python starts cold. */
    const struct installation installation = {NULL, settings->python, settings->node};
    struct registry *registry = registry_new((struct interpreter_settings){
        .supervisor = supervisor,
        .installation = installation,
        .cwd = system_temporary_directory(),
    });
    AUTO(list_free) struct list names = language_names(installation);
    bool all_passed = true;
    for (size_t i = 0; i < names.count; i++)
        all_passed &= try_language(registry, names.items[i]);
    registry_free(registry);
    return all_passed;
}

/* Most who run the server never need sandboxes, so their lack is no failure. */
static void try_gateway(const struct settings *settings)
{
    printf("%-11s ", "gateway");
    fflush(stdout);
    AUTO(freep) char *program = system_beside_executable(GATEWAY_PROGRAM);
    char *argv[] = {program, "--check", "--pool=0", "--python", settings->python, NULL};
    AUTO(buffer_free) struct buffer output = {0};
    struct error err;
    if (access(program, X_OK) < 0)
        puts("missing  This installation was built without it.");
    else if (spawn_and_wait(argv, &output, &err))
        printf("ok       %s", buffer_text(&output));
    else
        printf("missing  %s\n", err.text);
}

static int run(char **arguments)
{
    AUTO(settings_free) struct settings settings = {0};
    struct error err;
    if (!options_parse(options, arguments, &settings, &err))
        return command_misused(&doctor_command, err.text);
    if (settings.python == NULL)
        settings.python = system_default_python();

    struct event_base *base = memory_check(event_base_new());
    struct supervisor supervisor;
    bool all_passed = false;
    if (supervisor_init(&supervisor, base, SUPERVISOR_DEFAULTS, &err)) {
        all_passed = try_all(&supervisor, &settings);
        supervisor_release(&supervisor);
    } else {
        log_line("%s", err.text);
    }
    event_base_free(base);
    try_gateway(&settings);
    return all_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary =
        "start each language's kernel and a sandbox, and say what works and how to fix the rest.",
    .options = options,
    .run = run,
};
