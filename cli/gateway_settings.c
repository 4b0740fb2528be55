#include "cli/gateway_settings.h"

#include "cli/command.h"
#include "cli/manage_settings.h"
#include "protocol/random.h"
#include "support/memory.h"
#include "support/system.h"
#include "support/url.h"

#include <ctype.h>

#define FIELD(name) offsetof(struct gateway_settings, name)

enum {
    MAX_DOMAIN_SIZE = 253 - sizeof "65535-" - 20 /* leaves room for a preview's label */
};

/* Returns true for two or more DNS labels, of which the last is not a number. */
static bool is_domain_name(const char *name)
{
    const char *last_dot = strrchr(name, '.');
    return strlen(name) <= MAX_DOMAIN_SIZE && name[0] != '.' && strstr(name, "..") == NULL &&
           name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")] == '\0' &&
           last_dot != NULL && isalpha((unsigned char)last_dot[1]);
}

/* Parses NAME or NAME:PORT. People also paste the name of their certificate, *.NAME. */
static bool parse_domain(const char *text, void *field, struct error *err)
{
    struct gateway_domain *domain = field;
    AUTO(freep) char *folded = text_normalize(text);
    const char *authority = text_starts_with(folded, "*.") ? folded + strlen("*.") : folded;
    domain->name = url_host_name(authority);
    if (!is_domain_name(domain->name))
        return error_set(
            err, ERROR_INVALID,
            "\"%s\" is not a domain name; use one like sandboxes.example.com, in ASCII", text);
    const char *colon = strchr(authority, ':');
    return colon == NULL || option_parse_port(colon + 1, &domain->port, err);
}

const struct option_row gateway_options[] = {
    {"host", "HOST", "localhost", "The address to listen on; localhost means 127.0.0.1 and ::1.",
     option_parse_host, FIELD(host)},
    {"port", "PORT", "3000",
     "The port to listen on; 0 picks a free one, as a command does by default.", option_parse_port,
     FIELD(port)},
    {"api-key", "KEY", NULL,
     "The key that clients must send. Default: a new one, which is printed.", option_parse_token,
     FIELD(api_key)},
    {"allow-origin", "ORIGIN,...", NULL, "Web pages that may make requests, with commas between.",
     option_parse_origins, FIELD(origins)},
    {"user", "NAME", NULL,
     "If the gateway is root: the host's user that sandboxes run as. Default: nobody.",
     option_parse_user, FIELD(account)},
    {"check", NULL, NULL, "Only start a sandbox of each template, and say whether that worked.",
     option_parse_switch, FIELD(is_check_only)},
    PARENT_PID_OPTION(struct gateway_settings),

    {"domain", "NAME[:PORT]", GATEWAY_DEFAULT_DOMAIN,
     "Ports are at PORT-ID.NAME. Add :PORT if clients use a different port from --port.",
     parse_domain, FIELD(domain)},
    {"tls-cert", "PATH", NULL,
     "A certificate for *.NAME, in PEM. Default: one from the gateway's own CA.", option_parse_path,
     FIELD(tls_certificate_path)},
    {"tls-key", "PATH", NULL, "That certificate's private key.", option_parse_path,
     FIELD(tls_key_path)},

    STORE_OPTIONS(struct gateway_settings),
    {"runtime", "PROGRAM", "runc", "The OCI runtime of image sandboxes, such as runsc for gVisor.",
     option_parse_text, FIELD(runtime)},
    {"max-builds", "COUNT", "4", "The most builds of templates at one time. Others wait.",
     option_parse_size, FIELD(max_builds)},
    {"build-timeout", "TIME", "1h", "A build fails after this long; 0 is no limit.",
     option_parse_duration, FIELD(build_timeout_ms)},
    {"image", "NAME", NULL, "The image of the SDKs' default templates. Default: the host's files.",
     option_parse_text, FIELD(image)},

    {"secrets-key-file", "PATH", NULL,
     "The key of stored secrets. Default: ~/.config/cellrun/secrets.key.", option_parse_path,
     FIELD(secrets_key_path)},
    {"max-store-mb", "MIB", "102400",
     "The most that paused sandboxes, snapshots and volumes may take.", option_parse_size,
     FIELD(max_store_mb)},
    {"save-timeout", "TIME", "20s",
     "A pause, a snapshot or a fork gives each context this long to save.", option_parse_duration,
     FIELD(save_timeout_ms)},
    {"frozen-timeout", "TIME", "0",
     "A paused sandbox keeps its processes this long; 0 is no limit.", option_parse_duration,
     FIELD(frozen_timeout_ms)},

    {"templates", "PATH", NULL,
     "A JSON file of templates. The options from --python to --pool are their defaults.",
     option_parse_text, FIELD(templates_path)},
    INTERPRETER_OPTIONS(struct gateway_settings),
    {"preload", "MODULE,...", NULL, "Modules that Python contexts have imported already.",
     option_parse_names, FIELD(preload)},
    {"memory-mb", "MIB", "2048", "A sandbox's memory, with any files in it; 0 is no limit.",
     option_parse_count, FIELD(limits.memory_mb)},
    {"processes", "COUNT", "1024", "A sandbox's processes and threads; 0 is no limit.",
     option_parse_count, FIELD(limits.processes)},
    {"cpus", "NUMBER", "0", "A sandbox's processors; 0 is no limit.", option_parse_cpus,
     FIELD(limits.cpus)},
    {"files-on-disk", NULL, NULL,
     "Keep a sandbox's files on disk, as with an image, and not in memory.", option_parse_switch,
     FIELD(has_files_on_disk)},
    {"disk-mb", "MIB", NULL,
     "A sandbox's files. Default: 10240 on disk, or half of --memory-mb in memory.",
     option_parse_size, FIELD(disk_mb)},
    {"pool", "COUNT", "2", "How many sandboxes of a template wait, ready to be handed out.",
     option_parse_count, FIELD(pool_size)},

    {"share", "DIRECTORY,...", NULL,
     "Folders that all sandboxes see, read-only, at their real paths.", option_parse_directories,
     FIELD(folders)},
    {"share-writable", "DIRECTORY,...", NULL, "The same, but sandboxes can change them.",
     option_parse_directories, FIELD(writable_folders)},

    {"client-template", "NAME", "base", "The template for MCP sessions and Jupyter kernels.",
     option_parse_text, FIELD(client_template)},
    {"client-no-network", NULL, NULL, "Give their sandboxes no network.", option_parse_switch,
     FIELD(are_clients_offline)},
    {"client-allow-out", "HOST,...", NULL,
     "Let their sandboxes reach only these names, addresses and ranges.", option_parse_names,
     FIELD(client_allow_out)},
    {"client-timeout", "TIME", "30m", "End their sandboxes after this long unused; 0 is no limit.",
     option_parse_duration, FIELD(client_timeout_ms)},

    {"max-sandboxes", "COUNT", NULL,
     "The most in use at one time. Default: one for each 16 MiB of memory.", option_parse_size,
     FIELD(max_sandboxes)},
    {"slot-wait", "TIME", "30s", "Past that number, a create waits this long before its 429.",
     option_parse_duration, FIELD(slot_wait_ms)},
    {"max-upload-mb", "MIB", NULL,
     "The largest upload, once decompressed. Default: the room on the disk.", option_parse_count,
     FIELD(max_upload_mb)},
    {"max-output-mb", "MIB", NULL, "The most output of one cell. Default: 4096.", option_parse_size,
     FIELD(max_output_mb)},
    HTTP_TIMEOUT_OPTIONS(struct gateway_settings),
    {"cgroup-root", "DIRECTORY", DEFAULT_CGROUP_ROOT, "Where cgroups are mounted.",
     option_parse_text, FIELD(cgroup_root)},
    {"quiet", NULL, NULL, "Log only warnings and errors. That is the default with a command.",
     option_parse_switch, FIELD(is_quiet)},
    {"log-format", "FORMAT", "text", "text or json.", option_parse_log_format, FIELD(logs_json)},
    {0},
};

/*
 * Makes sure that a gateway that is root has another user for its sandboxes: nobody, by default. If
 * root ran bubblewrap, the sandbox would have root's access to the host's files that it sees.
 */
static bool choose_sandbox_account(struct account *account, struct error *err)
{
    if (geteuid() != 0)
        return true;
    if (account->name == NULL && !account_find("nobody", account, err))
        return error_wrap(err, "--user is needed");
    if (!account_is_other(account))
        return error_set(err, ERROR_INVALID, "--user: sandboxes must not be root to the host");
    return true;
}

bool gateway_settings_read(char **arguments, struct gateway_settings *settings, struct error *err)
{
    if (!options_parse(gateway_options, arguments, settings, err))
        return false;
    options_hide_secret(arguments, "api-key");
    if ((settings->tls_certificate_path == NULL) != (settings->tls_key_path == NULL))
        return error_set(err, ERROR_INVALID, "--tls-cert and --tls-key must be given together");
    if (settings->save_timeout_ms == 0)
        return error_set(err, ERROR_INVALID, "--save-timeout must not be 0");
    if (settings->api_key == NULL) {
        char digits[RANDOM_KEY_SIZE];
        random_key(digits);
        settings->api_key = text_format("e2b_%.40s", digits);
    }
    if (settings->python == NULL)
        settings->python = system_default_python();
    if (settings->node == NULL)
        settings->node = system_default_node();
    return choose_sandbox_account(&settings->account, err);
}

void gateway_settings_free(struct gateway_settings *settings)
{
    free(settings->host);
    free(settings->api_key);
    list_free(&settings->origins);
    account_free(&settings->account);
    free(settings->domain.name);
    free(settings->tls_certificate_path);
    free(settings->tls_key_path);
    free(settings->state_dir);
    free(settings->runtime);
    free(settings->image);
    free(settings->templates_path);
    free(settings->python);
    free(settings->node);
    list_free(&settings->preload);
    list_free(&settings->folders);
    list_free(&settings->writable_folders);
    free(settings->client_template);
    list_free(&settings->client_allow_out);
    free(settings->secrets_key_path);
    free(settings->cgroup_root);
}
