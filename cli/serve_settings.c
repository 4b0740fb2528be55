#include "cli/serve_settings.h"

#include "cli/command.h"
#include "protocol/e2b/names.h"
#include "server/workspace/home.h"
#include "support/memory.h"
#include "support/system.h"

#define FIELD(name) offsetof(struct serve_settings, name)

const struct option_row serve_options[] = {
    {"host", "HOST", "localhost", "The address to listen on; localhost means 127.0.0.1 and ::1.",
     option_parse_host, FIELD(host)},
    {"port", "PORT", E2B_INTERPRETER_PORT, "The port to listen on; 0 picks a free one.",
     option_parse_port, FIELD(port)},
    {"listen-fd", "NUMBER", NULL, "Serve on this inherited socket, and on no port.",
     option_parse_size, FIELD(listen_fd)},
    {"fork-server-fd", "NUMBER", NULL,
     "Get Python from the gateway, through this inherited socket.", option_parse_size,
     FIELD(fork_server_fd)},
    {"tunnel-ports", NULL, NULL, "Let CONNECT reach this machine's ports, as the gateway needs.",
     option_parse_switch, FIELD(tunnels_ports)},
    {"checkpoints", NULL, NULL,
     "Let one request save or restore all contexts, as the gateway needs.", option_parse_switch,
     FIELD(has_checkpoints)},
    {"restored", NULL, NULL,
     "Serve even if Python cannot start, as saved files may have broken it.", option_parse_switch,
     FIELD(is_restored)},
    {"image-sandbox", NULL, NULL,
     "Act as the first process of one of the gateway's image sandboxes.", option_parse_switch,
     FIELD(is_image_sandbox)},
    PARENT_PID_OPTION(struct serve_settings),
    {"cwd", "DIRECTORY", NULL,
     "Where contexts start. Default: " SANDBOX_HOME " if it is writable, else the current one.",
     option_parse_directory, FIELD(cwd)},
    INTERPRETER_OPTIONS(struct serve_settings),
    {"preload", "MODULE,...", NULL,
     "Modules that new Python contexts have imported already, with commas between.",
     option_parse_names, FIELD(preload)},
    {"spares", "COUNT", "2", "How many Python kernels wait, connected, for new contexts.",
     option_parse_count, FIELD(spares)},
    {"envd-url", "URL", NULL, "In an E2B sandbox: where to get the sandbox's variables.",
     option_parse_url, FIELD(envd)},

    {"workspace", NULL, NULL, "Serve the SDKs' files, commands and terminals too.",
     option_parse_switch, FIELD(has_workspace)},
    {"workspace-port", "PORT", E2B_WORKSPACE_PORT,
     "The workspace's own port; 0 picks a free one. It answers on --port too.", option_parse_port,
     FIELD(workspace_port)},
    {"max-upload-mb", "MIB", NULL,
     "The largest upload, once decompressed. Default: the room on the disk.", option_parse_count,
     FIELD(max_upload_mb)},
    {"watcher-timeout", "TIME", "1h",
     "Remove directory watchers that have not been polled for this long.", option_parse_duration,
     FIELD(watcher_timeout_ms)},

    {"token", "TOKEN", NULL, "Every route but /health needs it.", option_parse_token, FIELD(token)},
    {"token-file", "PATH", NULL, "Read the token from this file.", option_parse_token_file,
     FIELD(token_from_file)},
    {"no-auth", NULL, NULL, "A proxy in front checks requests, so take all of them.",
     option_parse_switch, FIELD(no_auth)},
    {"allow-origin", "ORIGIN,...", NULL, "Web pages that may make requests, with commas between.",
     option_parse_origins, FIELD(origins)},
    {"user", "NAME", NULL,
     "Run kernels, commands and file calls as this user. The server must be root.",
     option_parse_user, FIELD(account)},

    {"timeout", "TIME", NULL, "End cells after this long, unless they give timeout_ms.",
     option_parse_duration, FIELD(quotas.timeout_ms)},
    {"tool-timeout", "TIME", "10m",
     "Fail a tool call after this long, unless its cell gives tool_timeout_ms.",
     option_parse_duration, FIELD(quotas.tool_timeout_ms)},
    {"execution-retention", "TIME", "1h",
     "Keep an execution and its events for this long after its end; 0 is no limit.",
     option_parse_duration, FIELD(quotas.execution_retention_ms)},
    {"interrupt-grace", "TIME", "5s",
     "A cell that ignores interrupts for this long loses its kernel.", option_parse_duration,
     FIELD(interrupt_grace_ms)},
    {"idle-timeout", "TIME", NULL, "Delete contexts that have been unused for this long.",
     option_parse_duration, FIELD(quotas.idle_timeout_ms)},

    {"memory-mb", "MIB", NULL, "Each context's memory, unless it gives its own limit.",
     option_parse_count, FIELD(quotas.limits.memory_mb)},
    {"processes", "COUNT", NULL, "Each context's processes and threads, likewise.",
     option_parse_count, FIELD(quotas.limits.processes)},
    {"cpus", "NUMBER", NULL, "Each context's processors, likewise.", option_parse_cpus,
     FIELD(quotas.limits.cpus)},
    {"cgroup-root", "DIRECTORY", DEFAULT_CGROUP_ROOT, "Where cgroups are mounted.",
     option_parse_text, FIELD(cgroup_root)},

    {"max-contexts", "COUNT", "1024", "The most contexts; 0 is no limit.", option_parse_count,
     FIELD(quotas.max_contexts)},
    {"max-queue", "COUNT", "1024", "The most requests that wait for one context; 0 is no limit.",
     option_parse_count, FIELD(quotas.max_queue)},
    {"max-output-mb", "MIB", "4096", "The most output of one cell; 0 is no limit.",
     option_parse_count, FIELD(quotas.max_output_mb)},
    {"max-kept-mb", "MIB", "128",
     "The most memory for the events of all detached cells; 0 is no limit.", option_parse_count,
     FIELD(quotas.max_kept_mb)},
    {"max-kept-executions", "COUNT", "1000",
     "The most ended executions whose events are kept; 0 is no limit.", option_parse_count,
     FIELD(quotas.max_kept_executions)},
    {"max-data-mb", "MIB", "128",
     "A Python result's json, data or chart is left out past this size.", option_parse_count,
     FIELD(max_data_mb)},
    {"max-body-mb", "MIB", "64", "The largest body of a request.", option_parse_size,
     FIELD(max_body_mb)},
    {"max-header-kb", "KIB", "64", "The most headers of a request.", option_parse_size,
     FIELD(max_header_kb)},
    HTTP_TIMEOUT_OPTIONS(struct serve_settings),

    {"log-format", "FORMAT", "text", "text or json.", option_parse_log_format, FIELD(logs_json)},
    {0},
};

/* Takes the token from whichever option gave it, hides it, and rejects conflicting options. */
static bool resolve_token(char **arguments, struct serve_settings *settings, struct error *err)
{
    if (settings->token != NULL && settings->token_from_file != NULL)
        return error_set(err, ERROR_INVALID, "give a token or a token file, but not both");
    if (settings->token_from_file != NULL)
        settings->token = text_copy(settings->token_from_file);
    if (settings->token == NULL)
        return true;
    options_hide_secret(arguments, "token");
    unsetenv("CELLRUN_TOKEN_FILE");
    if (settings->no_auth)
        return error_set(err, ERROR_INVALID, "give a token or --no-auth, but not both");
    return true;
}

/* Returns the default for --cwd, which the caller frees, or NULL with errno set. */
static char *default_cwd(void)
{
    if (system_can_enter(SANDBOX_HOME) && access(SANDBOX_HOME, W_OK) == 0)
        return text_copy(SANDBOX_HOME);
    return getcwd(NULL, 0);
}

bool serve_settings_read(char **arguments, struct serve_settings *settings, struct error *err)
{
    if (arguments[0] != NULL && strcmp(arguments[0], "--image-sandbox") == 0)
        account_use_only_files(); /* before --user is looked up */
    if (!options_parse(serve_options, arguments, settings, err))
        return false;
    if (!resolve_token(arguments, settings, err))
        return false;
    if (settings->python == NULL)
        settings->python = system_default_python();
    if (settings->cwd == NULL)
        settings->cwd = default_cwd();
    if (settings->cwd == NULL)
        return error_errno(err, "--cwd is needed: the current directory");
    return true;
}

void serve_settings_free(struct serve_settings *settings)
{
    free(settings->host);
    free(settings->cwd);
    free(settings->python);
    free(settings->node);
    free(settings->token);
    free(settings->token_from_file);
    free(settings->cgroup_root);
    list_free(&settings->preload);
    list_free(&settings->origins);
    endpoint_free(&settings->envd);
    account_free(&settings->account);
}
