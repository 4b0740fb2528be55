/*
 * cellrun mcp: MCP on stdin and stdout. This process answers all that needs no interpreter, so a
 * client gets the list of tools at once. Calls go to a private gateway, or with --no-sandbox to a
 * private server.
 */
#include "cli/command.h"
#include "cli/private_server.h"
#include "common/mcp/exchange.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <signal.h>

enum {
    READ_SIZE = 64 * 1024,
};

struct settings {
    char *template;
    char *templates_path;
    char *image;
    bool is_offline;
    struct list allow_out;
    struct list folders;
    struct list writable_folders;
    bool is_unconfined;
    char *python;
    char *node;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option_row options[] = {
    {"template", "NAME", NULL, "The sandbox's template. Default: base.", option_parse_text,
     FIELD(template)},
    {"templates", "PATH", NULL, "A JSON file of templates, as for cellrun gateway.",
     option_parse_path, FIELD(templates_path)},
    {"image", "NAME", NULL, "The image of the template base. Default: the host's files.",
     option_parse_text, FIELD(image)},
    {"no-network", NULL, NULL, "Give the sandbox no network.", option_parse_switch,
     FIELD(is_offline)},
    {"allow-out", "HOST,...", NULL, "Let the sandbox reach only these names, addresses and ranges.",
     option_parse_names, FIELD(allow_out)},
    {"share", "DIRECTORY,...", NULL,
     "Folders that the sandbox sees, read-only, at their real paths.", option_parse_directories,
     FIELD(folders)},
    {"share-writable", "DIRECTORY,...", NULL, "The same, but the sandbox can change them.",
     option_parse_directories, FIELD(writable_folders)},
    {"no-sandbox", NULL, NULL,
     "Run code unconfined, with your own rights, in the current directory.", option_parse_switch,
     FIELD(is_unconfined)},
    INTERPRETER_OPTIONS(struct settings),
    {0},
};

static void settings_free(struct settings *settings)
{
    free(settings->template);
    free(settings->templates_path);
    free(settings->image);
    list_free(&settings->allow_out);
    list_free(&settings->folders);
    list_free(&settings->writable_folders);
    free(settings->python);
    free(settings->node);
}

/* The private server's command line. */

static void add_option(struct list *arguments, const char *name, const char *value)
{
    if (value != NULL)
        list_add(arguments, text_format("--%s=%s", name, value));
}

static void add_gateway_options(struct list *arguments, const struct settings *settings)
{
    LIST_ADD(arguments, "--quiet", "--pool=0", "--client-timeout=0");
    add_option(arguments, "client-template", settings->template);
    add_option(arguments, "templates", settings->templates_path);
    add_option(arguments, "image", settings->image);
    if (settings->is_offline)
        LIST_ADD(arguments, "--client-no-network");
    for (size_t i = 0; i < settings->allow_out.count; i++)
        add_option(arguments, "client-allow-out", settings->allow_out.items[i]);
    for (size_t i = 0; i < settings->folders.count; i++)
        add_option(arguments, "share", settings->folders.items[i]);
    for (size_t i = 0; i < settings->writable_folders.count; i++)
        add_option(arguments, "share-writable", settings->writable_folders.items[i]);
}

static struct list make_arguments(const struct settings *settings)
{
    struct list arguments = {0};
    LIST_ADD(&arguments, settings->is_unconfined ? "serve" : "gateway", "--host=127.0.0.1",
             "--port=0");
    list_add(&arguments, text_format("--parent-pid=%d", getpid()));
    add_option(&arguments, "python", settings->python);
    add_option(&arguments, "node", settings->node);
    if (settings->is_unconfined)
        LIST_ADD(&arguments, "--cwd=.", "--spares=0");
    else
        add_gateway_options(&arguments, settings);
    return arguments;
}

static bool has_sandbox_options(const struct settings *settings)
{
    return settings->template != NULL || settings->templates_path != NULL ||
           settings->image != NULL || settings->is_offline || settings->allow_out.count > 0 ||
           settings->folders.count > 0 || settings->writable_folders.count > 0;
}

/* Stdin and stdout. */

struct stdio {
    struct event_base *base;
    struct mcp_server server;
    struct buffer line;
};

static void send_line(void *arg, struct span json)
{
    const struct stdio *stdio = arg;
    if (json.size > 0 &&
        !(system_write(STDOUT_FILENO, json) && system_write(STDOUT_FILENO, span_of("\n"))))
        event_base_loopbreak(stdio->base);
}

static void send_answer(void *stdio, const struct mcp_answer *answer)
{
    send_line(stdio, answer->json);
}

static void handle_line(struct stdio *stdio)
{
    static const struct mcp_exchange_observer observer = {.notify = send_line, .done = send_answer};
    if (span_trim(buffer_span(&stdio->line)).size > 0)
        mcp_exchange_start(&stdio->server, buffer_span(&stdio->line), NULL, &observer, stdio);
    buffer_clear(&stdio->line);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct stdio *stdio = arg;
    char bytes[READ_SIZE];
    ssize_t size = read(fd, bytes, sizeof bytes);
    if (size < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    if (size <= 0) {
        handle_line(stdio);
        event_base_loopbreak(stdio->base);
        return;
    }
    struct span rest = {bytes, (size_t)size};
    for (struct span line; span_next_line(&rest, &line);) {
        buffer_add(&stdio->line, line.data, line.size);
        handle_line(stdio);
    }
    buffer_add(&stdio->line, rest.data, rest.size);
}

static void serve_stdio(const struct list *arguments, const char *secret_variable)
{
    /* epoll refuses regular files and /dev/null, which stdin may be. */
    struct event_config *config = memory_check(event_config_new());
    event_config_require_features(config, EV_FEATURE_FDS);
    struct event_base *base = memory_check(event_base_new_with_config(config));
    event_config_free(config);

    struct private_server *private = private_server_new(base, arguments, secret_variable);
    struct stdio stdio = {.base = base,
                          .server = {.backend = &private_server_backend, .self = private}};
    struct event *readable =
        memory_check(event_new(base, STDIN_FILENO, EV_READ | EV_PERSIST, on_readable, &stdio));
    event_add(readable, NULL);
    event_base_dispatch(base);

    event_free(readable);
    mcp_server_free(&stdio.server);
    private_server_free(private);
    buffer_free(&stdio.line);
    event_base_free(base);
}

static int run(char **given)
{
    AUTO(settings_free) struct settings settings = {0};
    struct error err;
    if (!options_parse(options, given, &settings, &err))
        return command_usage_error(&mcp_command, err.text);
    if (settings.is_unconfined && has_sandbox_options(&settings))
        return command_usage_error(
            &mcp_command,
            "--no-sandbox cannot be combined with flags for the template, the network or folders");
    if (isatty(STDIN_FILENO))
        log_line(
            "this command speaks MCP on stdin and stdout; put it in your assistant's settings");

    signal(SIGPIPE, SIG_IGN);
    AUTO(list_free) struct list arguments = make_arguments(&settings);
    serve_stdio(&arguments, settings.is_unconfined ? "CELLRUN_TOKEN" : "CELLRUN_API_KEY");
    return EXIT_SUCCESS;
}

const struct command mcp_command = {
    .name = "mcp",
    .summary = "give an assistant an interpreter in a sandbox, over MCP on stdin and stdout.",
    .options = options,
    .run = run,
};
