/*
 * `cellrun gateway`. The gateway is a separate program, cellrun-gateway, so that the server in each
 * sandbox does not load its libraries. Without a command, this process becomes that program. With
 * one, it starts the gateway, runs the command with the SDKs' variables set, and stops the gateway.
 */
#include "cli/command.h"
#include "cli/foreground.h"
#include "cli/gateway_settings.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/system.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <wordexp.h>

/* Runs in the child. The new session keeps Ctrl-C from the gateway, as the command may catch it. */
static _Noreturn void become_gateway(char **options, pid_t parent, int output_fd)
{
    setsid();
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output_fd, STDOUT_FILENO);
    setenv("CELLRUN_PARENT_PID", text_format("%d", parent), true);
    setenv("CELLRUN_PORT", system_variable("CELLRUN_PORT", "0"), true);
    setenv("CELLRUN_QUIET", system_variable("CELLRUN_QUIET", "true"), true);
    _exit(command_exec_program(GATEWAY_PROGRAM, options));
}

/*
 * Starts the gateway, and waits for the commands that it prints when it is ready. `exports` stays
 * empty if the gateway has ended instead.
 */
static bool start_gateway(char **options, pid_t *pid, struct buffer *exports, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start the gateway");
    AUTO(closep) int reader_fd = ends[0];
    pid_t parent = getpid();
    *pid = fork();
    if (*pid == 0)
        become_gateway(options, parent, ends[1]);
    close(ends[1]);
    if (*pid < 0 || !system_read(reader_fd, SMALL_FILE_SIZE, exports))
        return error_errno(err, "cannot start the gateway");
    return true;
}

/* Carries out each `export NAME=value` line. Returns false if there is none. */
static bool apply_exports(char *text)
{
    bool has_any = false;
    for (char *line = strsep(&text, "\n"); line != NULL; line = strsep(&text, "\n")) {
        wordexp_t words;
        if (!text_starts_with(line, "export ") || wordexp(line, &words, WRDE_NOCMD) != 0)
            continue;
        char *value = words.we_wordv[1];
        const char *name = strsep(&value, "=");
        setenv(name, value, true);
        wordfree(&words);
        has_any = true;
    }
    return has_any;
}

static bool has_proxy(void)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "all_proxy",
                                        "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (getenv(names[i]) != NULL)
            return true;
    return false;
}

/* Adds `hosts` to the list in the variable `name`, which starts as `fallback` if it is empty. */
static void extend_no_proxy(const char *name, const char *fallback, const char *hosts)
{
    const char *earlier = system_variable(name, fallback);
    if (strcmp(earlier, "*") == 0)
        return;
    AUTO(freep) char *value = text_format("%s%s%s", earlier, earlier[0] ? "," : "", hosts);
    setenv(name, value, true);
}

/* Keeps the user's HTTP proxy, if there is one, from getting the requests for the gateway. */
static void bypass_proxy(void)
{
    if (!has_proxy())
        return;
    /* The URL is http://HOST:PORT or http://[HOST]:PORT, and the domain may have a port. */
    const char *host = system_variable("E2B_API_URL", "http://") + strlen("http://");
    bool has_brackets = host[0] == '[';
    host += has_brackets;
    int host_length = (int)strcspn(host, has_brackets ? "]" : ":");
    const char *domain = system_variable("E2B_DOMAIN", "");
    int domain_length = (int)strcspn(domain, ":");
    AUTO(freep) char *hosts = text_format("%.*s,.%.*s", host_length, host, domain_length, domain);

    AUTO(freep) char *lower_case = text_copy(system_variable("no_proxy", ""));
    extend_no_proxy("no_proxy", system_variable("NO_PROXY", ""), hosts);
    extend_no_proxy("NO_PROXY", lower_case, hosts);
}

static int run_with_command(char **options, char **command)
{
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, there would be no status to wait for */
    pid_t gateway;
    AUTO(buffer_free) struct buffer exports = {0};
    struct error err;
    if (!start_gateway(options, &gateway, &exports, &err))
        return command_failed(&err);
    options_hide_secret(options, "api-key");

    int status;
    if (!apply_exports(buffer_text(&exports))) {
        waitpid(gateway, &status, 0); /* it has said why on stderr */
        return WIFEXITED(status) && WEXITSTATUS(status) != 0 ? WEXITSTATUS(status) : EXIT_FAILURE;
    }
    unsetenv("E2B_DEBUG");        /* it would send the SDKs elsewhere */
    unsetenv("E2B_ACCESS_TOKEN"); /* a credential for E2B's cloud */
    bypass_proxy();
    status = foreground_run(command);
    processes_signal_one(gateway, SIGTERM);
    waitpid(gateway, NULL, 0);
    return foreground_end_alike(status);
}

static int run(char **arguments)
{
    char **separator = arguments;
    while (*separator != NULL && strcmp(*separator, "--") != 0)
        separator++;
    if (*separator == NULL)
        return command_exec_program(GATEWAY_PROGRAM, arguments);
    if (separator[1] == NULL)
        return command_usage_error(&gateway_command, "a command must follow --");
    *separator = NULL;
    return run_with_command(arguments, separator + 1);
}

const struct command gateway_command = {
    .name = "gateway",
    .operands = "[-- COMMAND...]",
    .summary = "give each Sandbox.create() an isolated sandbox on this machine.",
    .options = gateway_options,
    .run = run,
};
