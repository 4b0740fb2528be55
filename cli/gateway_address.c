#include "cli/gateway_address.h"

#include "gateway/storage/state_dir.h"
#include "gateway/tls/roots.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

enum {
    HTTPS_PORT = 443
};

static bool open_authority(struct gateway_address *address, const struct gateway_settings *settings,
                           const char *temporary_directory, struct error *err)
{
    const char *domain = settings->domain.name;
    if (address->state_dir == NULL)
        error_set(err, ERROR_NOT_FOUND, "HOME is not set");
    else if (authority_open(address->state_dir, domain, &address->authority, err))
        return true;
    if (settings->state_dir != NULL)
        return error_wrap(err, "--state-dir");

    log_line("warning: %s. The CA will last only as long as this gateway; see --state-dir",
             err->text);
    authority_free(&address->authority);
    AUTO(freep) char *state_dir = system_absolute_path("state", temporary_directory);
    return authority_open(state_dir, domain, &address->authority, err);
}

bool gateway_address_open(struct gateway_address *address, const struct gateway_settings *settings,
                          const char *temporary_directory, struct error *err)
{
    if (!listeners_bind(&address->listeners, settings->host, settings->port, "--port", err))
        return false;
    address->url = listeners_url(&address->listeners, settings->host);

    /* Some clients take any port in a domain to mean plain HTTP, so port 443 is left out. */
    const struct gateway_domain *domain = &settings->domain;
    int port = domain->port != 0 ? domain->port : address->listeners.port;
    address->domain_with_port =
        port == HTTPS_PORT ? text_copy(domain->name) : text_format("%s:%d", domain->name, port);
    address->state_dir =
        settings->state_dir != NULL ? text_copy(settings->state_dir) : state_dir_default_path();

    struct tls_settings tls = {
        .domain = domain->name,
        .certificate_path = settings->tls_certificate_path,
        .key_path = settings->tls_key_path,
    };
    if (tls.certificate_path == NULL) {
        if (!open_authority(address, settings, temporary_directory, err))
            return false;
        tls.ca = &address->authority.ca;
    }
    return tls_server_new(tls, &address->tls, err);
}

/* Prints a shell's command that sets a variable, with quotes if the value needs them. */
static void print_export(const char *name, const char *value)
{
    if (strpbrk(value, " !\"#$&'()*;<>?[\\]^`{|}~") == NULL) {
        printf("export %s=%s\n", name, value);
        return;
    }
    printf("export %s='", name);
    for (; *value != '\0'; value++) {
        if (*value == '\'')
            fputs("'\\''", stdout); /* ends the quotes, adds an escaped one, and resumes */
        else
            putchar(*value);
    }
    puts("'");
}

void gateway_address_print(const struct gateway_address *address, const char *api_key)
{
    print_export("E2B_API_URL", address->url);
    print_export("E2B_SANDBOX_URL", address->url);
    print_export("E2B_API_KEY", api_key);
    print_export("E2B_VOLUME_API_URL", address->url);
    print_export("E2B_DOMAIN", address->domain_with_port);
    const struct authority *authority = &address->authority;
    if (authority->bundle_path != NULL)
        for (const char *const *name = roots_trust_variables; *name != NULL; name++)
            print_export(*name, authority->bundle_path);
    if (freopen("/dev/null", "w", stdout) == NULL) /* so that a reader need not count the lines */
        log_line("cannot close stdout: %s", strerror(errno));
}

void gateway_address_log(const struct gateway_address *address)
{
    const struct authority *authority = &address->authority;
    if (authority->certificate_path != NULL)
        log_line("for https://*.%s, a browser must trust the CA in %s. A client of another user, "
                 "or on another machine, needs its own copy of %s",
                 address->domain_with_port, authority->certificate_path, authority->bundle_path);
    log_line("gateway " CELLRUN_VERSION " listening on %s", address->url);
}

void gateway_address_free(struct gateway_address *address)
{
    listeners_close(&address->listeners);
    tls_server_free(address->tls);
    authority_free(&address->authority);
    free(address->state_dir);
    free(address->domain_with_port);
    free(address->url);
}
