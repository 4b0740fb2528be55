/*
 * `cellrun doctor`: checks an installation. It starts each language's kernel as the server would
 * and runs a cell on it, then has the gateway try a sandbox. Each check prints its result on
 * stdout.
 */
#include "cli/command.h"
#include "cli/gateway_settings.h"
#include "common/process/spawn.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "server/contexts/introspection.h"
#include "server/contexts/registry.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <netdb.h>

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

/* The test cell that is running for one language. */
struct check {
    struct context *context;
    int64_t start_ms;
    bool is_done;
    bool has_passed;
};

static void print_failure(const char *name, const char *why)
{
    const char *hint = language_install_hint(name);
    printf("FAILED   %s\n", why);
    if (hint != NULL)
        printf("%-21s%s\n", "", hint);
}

static void on_reply(void *arg, struct span reply, const struct error *err)
{
    struct check *check = arg;
    const struct language *language = context_language(check->context);
    check->is_done = true;
    check->has_passed = scan_is(scan_member(reply, "status"), "ok");
    if (!check->has_passed) {
        print_failure(language->name, err != NULL ? err->text : "The cell `1` ended in an error.");
        return;
    }
    struct span info = scan_member(kernel_info(context_kernel(check->context)), "language_info");
    AUTO(buffer_free) struct buffer version = {0};
    scan_decode(scan_member(info, "version"), &version);
    printf("ok       %s on %s, %ld ms to a first result\n", buffer_text(&version),
           language_kernel_name(language), (long)(system_monotonic_ms() - check->start_ms));
}

/* Appends the content of an execute_request for a cell that succeeds in this language. */
static void emit_test_cell(struct buffer *out, const struct language *language)
{
    bool is_shell = strcmp(language->spec.language, "bash") == 0;
    emit_begin_object(out);
    emit_text_member(out, "code", is_shell ? "true" : "1");
    emit_bool_member(out, "silent", false);
    emit_bool_member(out, "store_history", false);
    emit_value_member(out, "user_expressions", span_of("{}"));
    emit_bool_member(out, "allow_stdin", false);
    emit_end_object(out);
}

/* Returns false if a language is installed but does not work. A missing language is no failure. */
static bool check_language(struct registry *registry, const char *name)
{
    printf("%-11s ", name);
    fflush(stdout);
    struct check check = {.start_ms = system_monotonic_ms()};
    struct error err;
    if (!registry_create(registry, (struct context_request){.language = name}, &check.context,
                         &err)) {
        /* Only a built-in language can be missing. Any other was listed for its kernelspec. */
        bool is_missing = language_install_hint(name) != NULL;
        printf("%-8s %s\n", is_missing ? "missing" : "FAILED", err.text);
        return is_missing;
    }

    AUTO(buffer_free) struct buffer content = {0};
    emit_test_cell(&content, context_language(check.context));
    introspection_submit(check.context, "execute_request", buffer_span(&content), on_reply, &check);
    struct event_base *base = context_event_base(check.context);
    while (!check.is_done)
        event_base_loop(base, EVLOOP_ONCE);
    return check.has_passed;
}

static bool check_all_languages(const struct supervisor *supervisor,
                                const struct settings *settings)
{
    /* There is no pool here, so Python starts as a new process rather than from a fork server. */
    const struct installation installation = {.python = settings->python, .node = settings->node};
    struct registry *registry = registry_new((struct context_settings){
        .supervisor = supervisor,
        .installation = installation,
        .cwd = system_temporary_directory(),
    });
    AUTO(list_free) struct list names = language_names(installation);
    bool all_passed = true;
    for (size_t i = 0; i < names.count; i++)
        if (!check_language(registry, names.items[i]))
            all_passed = false;
    registry_free(registry);
    return all_passed;
}

/* Prints whether sandboxes work. Most users need none, so this never affects the exit status. */
static void check_gateway(const struct settings *settings)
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

/* Prints whether Python and Node can find previews. Browsers and curl resolve *.localhost anyway.
 */
static void check_preview_names(void)
{
    printf("%-11s ", "previews");
    fflush(stdout);
    struct addrinfo *addresses;
    if (getaddrinfo("8000-id." GATEWAY_DEFAULT_DOMAIN, NULL, NULL, &addresses) != 0) {
        puts("missing  *.localhost does not resolve, so Python and Node cannot reach a sandbox's "
             "ports.");
        printf("%-21s%s\n", "",
               "Install libnss-myhostname, and list myhostname under hosts in /etc/nsswitch.conf.");
        return;
    }
    freeaddrinfo(addresses);
    puts("ok       *.localhost resolves");
}

static int run(char **arguments)
{
    AUTO(settings_free) struct settings settings = {0};
    struct error err;
    if (!options_parse(options, arguments, &settings, &err))
        return command_usage_error(&doctor_command, err.text);
    if (settings.python == NULL)
        settings.python = system_default_python();

    struct event_base *base = memory_check(event_base_new());
    struct supervisor supervisor;
    bool all_passed = false;
    if (supervisor_init(&supervisor, base, SUPERVISOR_DEFAULTS, &err)) {
        all_passed = check_all_languages(&supervisor, &settings);
        supervisor_release(&supervisor);
    } else {
        log_line("%s", err.text);
    }
    event_base_free(base);
    check_gateway(&settings);
    check_preview_names();
    return all_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary =
        "start each language's kernel and a sandbox, and say what works and how to fix the rest.",
    .options = options,
    .run = run,
};
