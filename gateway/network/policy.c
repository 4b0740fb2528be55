#include "gateway/network/policy.h"

#include "gateway/network/ipv4.h"
#include "protocol/document.h"
#include "support/memory.h"
#include "support/url.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdint.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

enum {
    MAX_HEADERS = 32,
    MAX_HEADER_SIZE = 16 * 1024,
    MAX_CREDENTIAL_SIZE = 255, /* SOCKS has one byte for the size */
};

/* Names. */

bool policy_is_name(const char *text)
{
    size_t size = strlen(text);
    const char *last_label = strrchr(text, '.') != NULL ? strrchr(text, '.') + 1 : text;
    if (last_label[strspn(last_label, "0123456789")] == '\0')
        return false; /* it is empty, or is a mistyped address */
    return size < POLICY_NAME_SIZE && strspn(text, LETTERS_AND_DIGITS "-_.") == size &&
           text[0] != '.' && strstr(text, "..") == NULL && !inet_aton(text, &(struct in_addr){0});
}

static bool is_pattern(const char *text)
{
    return strcmp(text, "*") == 0 || policy_is_name(text_starts_with(text, "*.") ? text + 2 : text);
}

bool policy_pattern_matches(const char *pattern, const char *name)
{
    struct span wanted = {pattern, strcspn(pattern, ":")};
    size_t size = strlen(name);
    if (pattern[0] != '*')
        return span_equals(wanted, span_of(name));
    struct span suffix = {wanted.data + 1, wanted.size - 1};
    return size > suffix.size && span_equals(suffix, span_of(name + size - suffix.size));
}

int policy_port_of(const char *text)
{
    const char *colon = strchr(text, ':');
    if (colon == NULL)
        return 0;
    char *end;
    long port = strtol(colon + 1, &end, 10);
    return isdigit((unsigned char)colon[1]) && *end == '\0' && port > 0 && port <= UINT16_MAX
               ? (int)port
               : -1;
}

/* Returns NAME or NAME:PORT without a final dot on the name. The caller frees it. */
static char *drop_final_dot(const char *text)
{
    int size = (int)strcspn(text, ":");
    return text_format("%.*s%s", size > 1 && text[size - 1] == '.' ? size - 1 : size, text,
                       text + size);
}

/* Members. */

static bool is_empty(const json_t *value)
{
    return value == NULL || json_is_null(value) ||
           (json_is_array(value) && json_array_size(value) == 0) ||
           (json_is_object(value) && json_object_size(value) == 0);
}

/* Compares the names of members, without regard to letter case and underscores. */
static bool is_same_key(const char *given, const char *key)
{
    for (; *given != '\0'; given++)
        if (*given != '_' && tolower((unsigned char)*given) != tolower((unsigned char)*key++))
            return false;
    return *key == '\0';
}

/* Returns NULL if the member is absent or empty. */
static json_t *get_member(json_t *object, const char *key)
{
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value)
        if (is_same_key(name, key) && !is_empty(value))
            return value;
    return NULL;
}

static bool is_listed(const char *const *keys, const char *name)
{
    for (; *keys != NULL; keys++)
        if (is_same_key(name, *keys))
            return true;
    return false;
}

/* A misspelt member must not be ignored, since it would leave open what seems to be closed. */
static bool check_members(json_t *object, const char *const *keys, struct error *err)
{
    if (!json_is_object(object))
        return error_set(err, ERROR_MALFORMED, "it must be an object");
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value)
        if (!is_empty(value) && !is_listed(keys, name))
            return error_set(err, ERROR_INVALID, "%.100s is not a setting", name);
    return true;
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The lists. */

/* Sandboxes have no IPv6, so such an entry is valid, and has no effect. */
static bool is_ipv6_range(const char *text)
{
    const char *slash = strchrnul(text, '/');
    AUTO(freep) char *address = memory_check(strndup(text, (size_t)(slash - text)));
    char *end = NULL;
    bool has_valid_length = *slash == '\0' || (isdigit((unsigned char)slash[1]) &&
                                               strtol(slash + 1, &end, 10) <= 128 && *end == '\0');
    return has_valid_length && inet_pton(AF_INET6, address, &(struct in6_addr){0}) == 1;
}

static bool is_range(const char *text)
{
    return ipv4_range_parse(text, &(struct ipv4_range){0}) || is_ipv6_range(text);
}

static bool is_address(const char *text)
{
    return inet_pton(AF_INET, text, &(struct in_addr){0}) == 1;
}

static bool is_range_or_pattern(const char *text)
{
    AUTO(freep) char *pattern = memory_check(strndup(text, strcspn(text, ":")));
    return is_range(text) || (is_pattern(pattern) && policy_port_of(text) >= 0);
}

static const struct list_member {
    const char *key;
    bool (*is_valid)(const char *entry);
    const char *expected;
} list_members[] = {
    {"allowOut", is_range_or_pattern,
     "an address, a range such as 203.0.113.0/24, or a host name such as pypi.org, *.example.com "
     "or github.com:22. A name has no scheme or path, and is in ASCII (Punycode)"},
    {"denyOut", is_range,
     "an address or a range. To allow only some names, deny 0.0.0.0/0 and put them in allowOut"},
    {"dnsServers", is_address, "an IPv4 address"},
};

static bool read_list(const struct list_member *member, const json_t *given, json_t *entries,
                      struct error *err)
{
    if (!json_is_array(given))
        return error_set(err, ERROR_MALFORMED, "it must be an array of strings");
    if (json_array_size(given) > POLICY_MAX_ENTRIES)
        return error_set(err, ERROR_INVALID, "it may have %d entries at most", POLICY_MAX_ENTRIES);
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *text = document_text(json_array_get(given, i));
        if (text == NULL)
            return error_set(err, ERROR_MALFORMED, "it must be an array of strings");
        AUTO(freep) char *normalized = text_normalize(text);
        AUTO(freep) char *entry = drop_final_dot(normalized);
        if (!member->is_valid(entry))
            return error_set(err, ERROR_INVALID, "\"%.300s\" is not %s", text, member->expected);
        json_array_append_new(entries, json_string(entry));
    }
    return true;
}

static bool check_names_have_effect(const json_t *policy, struct error *err)
{
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(policy, "denyOut"), i, entry) {
        struct ipv4_range range;
        if (ipv4_range_parse(json_string_value(entry), &range) && range.mask == 0)
            return true;
    }
    json_array_foreach(json_object_get(policy, "allowOut"), i, entry)
        if (!is_range(json_string_value(entry)))
            return error_set(err, ERROR_INVALID,
                             "allowOut has the name %s, so denyOut must have 0.0.0.0/0 "
                             "(ALL_TRAFFIC); whatever is not denied is allowed",
                             json_string_value(entry));
    return true;
}

/* Rules. */

/* A misspelt placeholder must not go to the server as if it were a key. */
static bool check_placeholders(const char *value, struct error *err)
{
    for (const char *at = value; (at = strcasestr(at, "${e2b.")) != NULL; at++) {
        if (text_starts_with(at, "${e2b.identity."))
            return error_set(err, ERROR_INVALID,
                             "identity tokens are not offered; store a key as a secret instead");
        if (!text_starts_with(at, "${e2b.secrets.") || strchr(at, '}') == NULL)
            return error_set(err, ERROR_INVALID, "a placeholder has the form ${e2b.secrets.NAME}");
    }
    return true;
}

/* `seen` has the earlier headers' names in lower case, and gets this one's. */
static bool check_header(const char *name, const char *value, json_t *seen, struct error *err)
{
    static const char *const reserved[] = {"connection", "content-length",    "expect",
                                           "host",       "transfer-encoding", "upgrade"};
    AUTO(freep) char *lower = text_normalize(name);
    if (name[0] == '\0' || strspn(lower, LETTERS_AND_DIGITS "!#$%&'*+-.^_`|~") != strlen(name))
        return error_set(err, ERROR_INVALID, "\"%.100s\" is not the name of a header", name);
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcmp(lower, reserved[i]) == 0)
            return error_set(err, ERROR_INVALID, "a rule cannot set %s", name);
    if (json_object_get(seen, lower) != NULL)
        return error_set(err, ERROR_INVALID, "%.100s is given twice", name);
    json_object_set_new(seen, lower, json_null());
    if (value == NULL || strlen(value) > MAX_HEADER_SIZE)
        return error_set(err, ERROR_MALFORMED, "%.100s must be a string of up to %d bytes", name,
                         MAX_HEADER_SIZE);
    if (!check_placeholders(value, err))
        return error_wrap(err, "%.100s", name);
    return true;
}

/* Sets *headers, which stays NULL if the name's rule sets none. */
static bool read_rule(json_t *given, json_t **headers, struct error *err)
{
    if (!json_is_array(given) || json_array_size(given) > 1)
        return error_set(err, ERROR_MALFORMED, "it must be an array with one rule");
    json_t *rule = json_array_get(given, 0);
    json_t *transform = get_member(rule, "transform");
    if ((rule != NULL && !check_members(rule, KEYS("transform"), err)) ||
        (transform != NULL && !check_members(transform, KEYS("headers"), err)))
        return false;
    *headers = get_member(transform, "headers");
    if (*headers != NULL && (!json_is_object(*headers) || json_object_size(*headers) > MAX_HEADERS))
        return error_set(err, ERROR_MALFORMED, "headers must be an object with up to %d members",
                         MAX_HEADERS);
    json_auto_t *seen = memory_check(json_object());
    const char *name;
    json_t *value;
    json_object_foreach(*headers, name, value)
        if (!check_header(name, document_text(value), seen, err))
            return false;
    return true;
}

static bool read_rules(json_t *given, json_t *rules, struct error *err)
{
    if (!json_is_object(given) || json_object_size(given) > POLICY_MAX_ENTRIES)
        return error_set(err, ERROR_MALFORMED, "it must be an object with up to %d names",
                         POLICY_MAX_ENTRIES);
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value) {
        AUTO(freep) char *normalized = text_normalize(name);
        AUTO(freep) char *pattern = drop_final_dot(normalized);
        if (!is_pattern(pattern) || strcmp(pattern, "*") == 0)
            return error_set(err, ERROR_INVALID,
                             "\"%.300s\" is not a host name such as api.example.com or "
                             "*.example.com, in ASCII and with no port",
                             name);
        if (json_object_get(rules, pattern) != NULL)
            return error_set(err, ERROR_INVALID, "%s has two rules", pattern);
        json_t *headers = NULL;
        if (!read_rule(value, &headers, err))
            return error_wrap(err, "%s", pattern);
        json_object_set_new(rules, pattern,
                            headers != NULL
                                ? json_pack("[{s{sO}}]", "transform", "headers", headers)
                                : json_array());
    }
    return true;
}

/* The proxy. */

static bool copy_text(json_t *given, const char *key, size_t max_size, json_t *copy,
                      struct error *err)
{
    json_t *value = get_member(given, key);
    if (value != NULL && (document_text(value) == NULL || json_string_length(value) > max_size))
        return error_set(err, ERROR_MALFORMED, "%s must be a string of up to %zu bytes", key,
                         max_size);
    if (json_string_length(value) > 0)
        json_object_set(copy, key, value);
    return true;
}

static bool read_proxy_tls(json_t *given, json_t *proxy, struct error *err)
{
    json_auto_t *tls = json_pack("{sb}", "enabled", true);
    if (!check_members(given, KEYS("enabled", "serverName", "caCert"), err) ||
        !copy_text(given, "serverName", POLICY_NAME_SIZE - 1, tls, err) ||
        !copy_text(given, "caCert", (size_t)64 * 1024, tls, err))
        return false;
    const char *roots = json_string_value(json_object_get(tls, "caCert"));
    if (roots != NULL && strstr(roots, "-----BEGIN CERTIFICATE-----") == NULL)
        return error_set(err, ERROR_INVALID, "caCert must be certificates in PEM");
    if (json_is_true(get_member(given, "enabled")))
        json_object_set(proxy, "tls", tls);
    else if (!json_is_false(get_member(given, "enabled")) || json_object_size(tls) > 1)
        return error_set(err, ERROR_INVALID,
                         "enabled must be true, or else false with no other setting");
    return true;
}

static bool read_proxy(json_t *given, json_t *proxy, struct error *err)
{
    if (!check_members(given, KEYS("address", "username", "password", "tls"), err))
        return false;
    const char *typed = document_text(get_member(given, "address"));
    AUTO(freep) char *address = text_normalize(typed != NULL ? typed : "");
    AUTO(freep) char *host = url_host_name(address);
    if (policy_port_of(address) <= 0 || !(policy_is_name(host) || is_address(host)))
        return error_set(
            err, ERROR_INVALID,
            "address must be the HOST:PORT of a SOCKS5 proxy, with no scheme or credentials");
    json_object_set_new(proxy, "address", json_string(address));
    if (!copy_text(given, "username", MAX_CREDENTIAL_SIZE, proxy, err) ||
        !copy_text(given, "password", MAX_CREDENTIAL_SIZE, proxy, err))
        return false;
    if (get_member(given, "tls") != NULL && !read_proxy_tls(get_member(given, "tls"), proxy, err))
        return error_wrap(err, "tls");
    return true;
}

/* The whole policy. */

/* Adds the new `value` to *policy, which it makes if that is NULL. Returns the value. */
static json_t *add_member(json_t **policy, const char *key, json_t *value)
{
    if (*policy == NULL)
        *policy = memory_check(json_object());
    json_object_set_new(*policy, key, memory_check(value));
    return value;
}

bool policy_read(json_t *given, bool is_offline, json_t **policy, struct error *err)
{
    if (!check_members(given, KEYS("allowOut", "denyOut", "dnsServers", "rules", "egressProxy"),
                       err))
        return false;
    for (const struct list_member *each = list_members;
         each < list_members + COUNT_OF(list_members); each++) {
        const json_t *list = get_member(given, each->key);
        if (list != NULL &&
            !read_list(each, list, add_member(policy, each->key, json_array()), err))
            return error_wrap(err, "%s", each->key);
    }
    json_t *rules = get_member(given, "rules");
    if (rules != NULL && !read_rules(rules, add_member(policy, "rules", json_object()), err))
        return error_wrap(err, "rules");
    json_t *proxy = get_member(given, "egressProxy");
    if (proxy != NULL && !read_proxy(proxy, add_member(policy, "egressProxy", json_object()), err))
        return error_wrap(err, "egressProxy");
    return is_offline || check_names_have_effect(*policy, err);
}
