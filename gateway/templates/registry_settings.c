#include "gateway/templates/registry_settings.h"

#include "gateway/templates/certificates.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <fnmatch.h>
#include <netdb.h>

enum setting_kind {
    SETTING_UNKNOWN,
    SETTING_PLAIN,
    SETTING_REGISTRY,     /* URLs or paths, with white space between */
    SETTING_FIND_LINKS,   /* the same, but a path that sandboxes do not see is dropped */
    SETTING_CERTIFICATES, /* paths, with colons between */
    SETTING_CREDENTIAL,
};

/* Patterns for fnmatch, with spaces between. The first that matches a key counts. */
static const struct {
    enum setting_kind kind;
    const char *patterns;
} known_settings[] = {
    {SETTING_REGISTRY, "index index-url extra-index-url default-index url registry @*:registry "
                       "proxy https-proxy"},
    {SETTING_FIND_LINKS, "find-links"},
    {SETTING_CERTIFICATES, "cert cafile ssl-cert-file ssl-cert-dir curl-ca-bundle "
                           "requests-ca-bundle git-ssl-cainfo git-ssl-capath node-extra-ca-certs"},
    {SETTING_PLAIN, "no-index trusted-host timeout default-timeout retries "
                    "disable-pip-version-check name default explicit format index-strategy "
                    "native-tls system-certs allow-insecure-host insecure-host http-timeout "
                    "strict-ssl noproxy ca ca[[]]"},
    {SETTING_CREDENTIAL, "*[_-]auth *[_-]auth[Tt]oken auth authtoken *password *username "
                         "*client-cert *keyfile key"},
};

static enum setting_kind kind_of(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(known_settings); i++) {
        AUTO(freep) char *patterns = text_copy(known_settings[i].patterns);
        for (char *rest = patterns, *pattern; (pattern = strsep(&rest, " ")) != NULL;)
            if (fnmatch(pattern, key, 0) == 0)
                return known_settings[i].kind;
    }
    return SETTING_UNKNOWN;
}

void registry_settings_warn(const struct registries_spec *spec, char *message)
{
    AUTO(freep) char *text = message;
    if (spec->warnings == NULL)
        return;
    for (size_t i = 0; i < spec->warnings->count; i++)
        if (strcmp(spec->warnings->items[i], text) == 0)
            return;
    LIST_ADD(spec->warnings, text);
    log_line("warning: %s", text);
}

/* Registries that sandboxes cannot reach. */

/* Returns true if the most specific of the template's routes to `address` rejects it. */
static bool is_blocked(const struct sandbox_template *template, in_addr_t address)
{
    AUTO(routes_free) struct routes routes = {0};
    struct error ignored;
    if (!routes_build(template->allowed_ranges, template->allowed_range_count, &routes, &ignored))
        return false;
    return !routes_allow(&routes, address);
}

/* `location` is the part of a URL that starts with the host. */
static void warn_if_unreachable(const struct registries_spec *spec, const char *location)
{
    if (spec->warnings == NULL)
        return;
    AUTO(freep) char *host = memory_check(strndup(location, strcspn(location, ":/")));
    if (location[0] == '[') {
        registry_settings_warn(
            spec,
            text_format("sandboxes have no IPv6, and cannot reach the registry %s", location));
        return;
    }
    struct addrinfo *found;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) != 0)
        return;
    in_addr_t address = ntohl(((const struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr);
    char digits[NI_MAXHOST] = "";
    getnameinfo(found->ai_addr, found->ai_addrlen, digits, sizeof digits, NULL, 0, NI_NUMERICHOST);
    freeaddrinfo(found);

    if (address >> 24 == IN_LOOPBACKNET || address == INADDR_ANY)
        registry_settings_warn(
            spec, text_format("no sandbox can reach the registry %s on the host's loopback; serve "
                              "it on another address, and add that to allowed_networks",
                              host));
    else if (is_blocked(spec->template, address))
        registry_settings_warn(
            spec, text_format("sandboxes of \"%s\" cannot reach the registry %s; add \"%s\" to "
                              "the template's allowed_networks",
                              spec->template->names.items[0], host, digits));
}

/* Filtering one location or path. Each function appends what sandboxes get to `kept`. */

/* Leaves out the user, the password and the query. `url` may lack a scheme, as a proxy's may. */
static void filter_url(struct registry_filter *filter, const char *url, struct buffer *kept)
{
    const char *scheme_end = strstr(url, "://");
    const char *authority = scheme_end != NULL ? scheme_end + strlen("://") : url;

    /* A password may hold a slash that nobody has escaped. A path may hold an npm scope, "/@". */
    const char *host = authority;
    for (const char *at = authority; (at = strchr(at, '@')) != NULL; at++)
        if (at == authority || at[-1] != '/')
            host = at + 1;
    AUTO(freep) char *location = memory_check(strndup(host, strcspn(host, "?")));
    if (strcmp(location, authority) != 0)
        filter->has_credentials = true;
    buffer_printf(kept, "%.*s%s", (int)(authority - url), url, location);
    if (scheme_end != NULL)
        warn_if_unreachable(filter->spec, location);
}

static void filter_location(struct registry_filter *filter, enum setting_kind kind,
                            const char *location, struct buffer *kept)
{
    const char *path = location;
    if (text_starts_with(path, "file://"))
        path += strlen("file://");
    if (path[0] != '/') {
        filter_url(filter, location, kept);
        return;
    }
    bool is_visible = system_is_within_any(path, &filter->spec->template->visible_paths);

    /* An index stays in any case. Without it, a tool would install from the public registry. */
    if (is_visible || kind == SETTING_REGISTRY)
        buffer_add_text(kept, location);
    if (!is_visible)
        registry_settings_warn(
            filter->spec,
            text_format("%s names packages in %s, which sandboxes see only if that is in "
                        "their template's folders",
                        filter->source, path));
}

/*
 * Expands a leading ~ or ${NAME}, as pip and npm do. A variable later in a URL is usually a token,
 * and so is not expanded. The caller frees the result.
 */
static char *expand_start(const char *path)
{
    if (text_starts_with(path, "~/"))
        return text_format("%s%s", system_variable("HOME", ""), path + 1);
    const char *end = strchr(path, '}');
    if (!text_starts_with(path, "${") || end == NULL)
        return text_copy(path);
    AUTO(freep) char *name = memory_check(strndup(path + 2, (size_t)(end - path - 2)));
    return text_format("%s%s", system_variable(name, ""), end + 1);
}

static void filter_certificates(const struct registry_filter *filter, const char *path,
                                struct buffer *kept)
{
    /* To npm, "cert" is the text of a client's certificate. */
    if (text_starts_with(path, "-----"))
        return;
    AUTO(freep) char *copy = NULL;
    struct error err;
    if (certificates_copy(path, filter->spec->template->etc_directory, &copy, &err))
        buffer_add_text(kept, copy);
    else
        registry_settings_warn(filter->spec,
                               text_format("sandboxes do not get the certificates of %s: %s",
                                           filter->source, err.text));
}

/* Filtering values. */

static json_t *filter_text(struct registry_filter *filter, enum setting_kind kind, const char *text)
{
    const char *separators = kind == SETTING_CERTIFICATES ? ":" : " \t\r\n";
    AUTO(buffer_free) struct buffer result = {0};
    AUTO(freep) char *copy = text_copy(text);
    for (char *rest = copy, *word; (word = strsep(&rest, separators)) != NULL;) {
        if (word[0] == '\0')
            continue;
        AUTO(buffer_free) struct buffer kept = {0};
        AUTO(freep) char *expanded = expand_start(word);
        if (kind == SETTING_CERTIFICATES)
            filter_certificates(filter, expanded, &kept);
        else
            filter_location(filter, kind, expanded, &kept);
        if (kept.size > 0 && result.size > 0)
            buffer_add(&result, separators, 1);
        buffer_add(&result, kept.data, kept.size);
    }
    return result.size > 0 ? json_string_nocheck(buffer_text(&result)) : NULL;
}

/* Returns true if `key` names a table of settings: a section of pip's, or a table of uv's. */
static bool is_table_name(const char *key)
{
    static const char *const names[] = {"global", "install", "download", "wheel", "index", "pip"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(key, names[i]) == 0)
            return true;
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the value
json_t *registry_settings_filter(struct registry_filter *filter, const char *key, json_t *value)
{
    if (json_is_object(value))
        return is_table_name(key) ? registry_settings_filter_all(filter, value) : NULL;
    enum setting_kind kind = kind_of(key);
    if (kind == SETTING_CREDENTIAL)
        filter->has_credentials = true;
    if (kind == SETTING_CREDENTIAL || kind == SETTING_UNKNOWN || json_is_null(value))
        return NULL;

    if (json_is_array(value)) {
        json_t *kept = json_array();
        for (size_t i = 0; i < json_array_size(value); i++) {
            json_t *item = registry_settings_filter(filter, key, json_array_get(value, i));
            if (item != NULL)
                json_array_append_new(kept, item);
        }
        return kept;
    }
    if (kind == SETTING_PLAIN || !json_is_string(value))
        return json_incref(value);
    return filter_text(filter, kind, json_string_value(value));
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the value
json_t *registry_settings_filter_all(struct registry_filter *filter, json_t *config)
{
    json_t *kept = json_object();
    const char *key;
    json_t *value;
    json_object_foreach(config, key, value) {
        json_t *filtered = registry_settings_filter(filter, key, value);
        if (filtered != NULL)
            json_object_set_new_nocheck(kept, key, filtered);
    }
    return kept;
}
