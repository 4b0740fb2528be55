#include "gateway/api/requests.h"

#include "gateway/api/members.h"
#include "gateway/api/volume_mounts.h"
#include "gateway/network/policy.h"
#include "gateway/storage/template_records.h"
#include "protocol/document.h"
#include "support/memory.h"

#include <ctype.h>

enum {
    DEFAULT_TIMEOUT_S = 300,
    MAX_IDEMPOTENCY_KEY_SIZE = 255,
    MAX_HOST_MASK_SIZE = 255,
    MAX_TAGS = 100,
};

#define MIN_RETENTION_S 3600L
#define MAX_RETENTION_S (100L * 365 * 24 * 3600)

static bool read_timeout(const json_t *object, bool is_required, long *seconds, struct error *err)
{
    *seconds = DEFAULT_TIMEOUT_S;
    if (is_required && members_get(object, "timeout") == NULL)
        return error_set(err, ERROR_MALFORMED, "timeout must be a number of seconds");
    return members_read_number(object, "timeout", 0, INT32_MAX, seconds, err);
}

static bool read_host_mask(const json_t *network, char **mask, struct error *err)
{
    const char *text;
    if (!document_optional_text(network, "maskRequestHost", &text, err))
        return false;
    const struct span host = span_trim(span_of(text != NULL ? text : ""));
    if (host.size == 0)
        return true;
    *mask = memory_check(strndup(host.data, host.size));
    bool is_valid = host.size <= MAX_HOST_MASK_SIZE;
    for (const char *at = *mask; *at != '\0'; at++)
        if (!isgraph((unsigned char)*at) || *at == '/')
            is_valid = false;
    if (!is_valid)
        return error_set(err, ERROR_INVALID,
                         "maskRequestHost must be a host name in ASCII of up to %d characters, "
                         "such as localhost:${PORT}",
                         MAX_HOST_MASK_SIZE);
    return true;
}

static bool read_is_offline(const json_t *object, bool *is_offline, struct error *err)
{
    return members_set_if_false(object, "allow_internet_access", is_offline, err) &&
           members_set_if_false(object, "allowInternetAccess", is_offline, err);
}

/* Removes from `network` the members that it reads, so that only the policy is left. */
static bool take_port_settings(json_t *network, struct port_settings *ports, struct error *err)
{
    if (!members_is_empty(json_object_get(network, "httpsPorts")))
        return error_set(
            err, ERROR_INVALID,
            "httpsPorts is not offered; serve plain HTTP in the sandbox, and the gateway adds TLS");
    if (!members_set_if_false(network, "allowPublicTraffic", &ports->needs_token, err) ||
        !members_set_if_false(network, "exposeLocalhostPorts", &ports->hides_loopback, err) ||
        !read_host_mask(network, &ports->host_mask, err))
        return false;
    json_object_del(network, "allowPublicTraffic");
    json_object_del(network, "exposeLocalhostPorts");
    json_object_del(network, "maskRequestHost");
    return true;
}

static bool read_network(json_t *object, struct sandbox_spec *spec, struct error *err)
{
    if (!members_is_empty(json_object_get(members_get(object, "iam"), "tokens")))
        return error_set(
            err, ERROR_INVALID,
            "iam.tokens: identity tokens are not offered; store a key as a secret instead");
    if (!read_is_offline(object, &spec->is_offline, err))
        return false;
    json_t *network = members_get(object, "network");
    if (network != NULL && !json_is_object(network))
        return error_set(err, ERROR_MALFORMED, "network must be an object");
    if (network != NULL && (!take_port_settings(network, &spec->ports, err) ||
                            !policy_read(network, spec->is_offline, &spec->network, err)))
        return error_wrap(err, "network");
    return true;
}

bool requests_parse_network(struct span body, json_t **policy, bool *is_offline, struct error *err)
{
    json_auto_t *object = NULL;
    if (!members_parse_body(body, &object, err) || !read_is_offline(object, is_offline, err))
        return false;
    json_object_del(object, "allow_internet_access");
    json_object_del(object, "allowInternetAccess");
    return policy_read(object, *is_offline, policy, err);
}

bool requests_read_retention(const json_t *object, long *seconds, struct error *err)
{
    *seconds = 0;
    return members_read_number(object, "pausedRetentionSeconds", MIN_RETENTION_S, MAX_RETENTION_S,
                               seconds, err);
}

static bool read_pause_settings(const json_t *object, struct pause_settings *pause,
                                struct error *err)
{
    if (!members_read_flag(object, "autoPause", &pause->at_expiry, err) ||
        !members_set_if_false(object, "autoPauseMemory", &pause->at_expiry_is_files_only, err) ||
        !requests_read_retention(object, &pause->retention_s, err))
        return false;
    const json_t *auto_resume = members_get(object, "autoResume");
    pause->resumes_on_traffic = json_is_true(auto_resume);
    if (!members_read_flag(auto_resume, "enabled", &pause->resumes_on_traffic, err))
        return error_wrap(err, "autoResume");
    if (pause->at_expiry_is_files_only && (!pause->at_expiry || pause->resumes_on_traffic))
        return error_set(
            err, ERROR_INVALID,
            "autoPauseMemory may be false only with autoPause, and without autoResume");
    return true;
}

bool requests_parse_create(struct span body, struct sandbox_spec *spec, struct error *err)
{
    json_auto_t *object = NULL;
    if (!members_parse_body(body, &object, err))
        return false;
    const char *name;
    if (!document_optional_text(object, "templateID", &name, err))
        return false;
    spec->template_name = text_normalize(name != NULL ? name : "base");
    spec->metadata = json_incref(members_get(object, "metadata"));
    spec->variables = json_incref(members_get(object, "envVars"));

    if (spec->variables != NULL && !document_check_variables(spec->variables, err))
        return error_wrap(err, "envVars");
    if (!volume_mounts_parse(members_get(object, "volumeMounts"), &spec->volume_mounts, err))
        return error_wrap(err, "volumeMounts");
    if (!read_pause_settings(object, &spec->pause, err))
        return false;
    if (!read_timeout(object, false, &spec->timeout_s, err))
        return false;
    if (!members_read_size(object, "memoryMB", &spec->memory_mb, err) ||
        !members_read_size(object, "cpuCount", &spec->cpu_count, err))
        return false;
    if (!members_check_metadata(spec->metadata, err))
        return false;
    return read_network(object, spec, err);
}

bool requests_parse_idempotency_key(const char *header, struct sandbox_spec *spec,
                                    struct error *err)
{
    if (header == NULL || header[0] == '\0')
        return true;
    if (strlen(header) > MAX_IDEMPOTENCY_KEY_SIZE)
        return error_set(err, ERROR_INVALID, "Idempotency-Key may have %d characters at most",
                         MAX_IDEMPOTENCY_KEY_SIZE);
    spec->idempotency_key = text_copy(header);
    return true;
}

bool requests_parse_timeout(struct span body, bool is_required, long *seconds, struct error *err)
{
    json_auto_t *object = NULL;
    if (!members_parse_body(body, &object, err))
        return false;
    return read_timeout(object, is_required, seconds, err);
}

static bool read_tags(const json_t *given, json_t *tags, struct error *err)
{
    if (given != NULL && !json_is_array(given))
        return error_set(err, ERROR_MALFORMED, "tags must be an array of strings");
    if (json_array_size(given) > MAX_TAGS)
        return error_set(err, ERROR_INVALID, "there may be %d tags at most", MAX_TAGS);
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *tag = document_text(json_array_get(given, i));
        if (tag == NULL)
            return error_set(err, ERROR_MALFORMED, "tags must be an array of strings");
        if (!template_tag_add(tags, tag, err))
            return false;
    }
    return true;
}

bool requests_parse_template(struct span body, const char *member, struct template_request *request,
                             struct error *err)
{
    json_auto_t *object = NULL;
    const char *name;
    if (!members_parse_body(body, &object, err) ||
        !document_optional_text(object, members_get(object, member) != NULL ? member : "alias",
                                &name, err))
        return false;
    if (name == NULL)
        return error_set(err, ERROR_MALFORMED, "%s is missing", member);
    request->tags = json_array();
    return template_name_parse(name, &request->name, &request->tag, err) &&
           read_tags(members_get(object, "tags"), request->tags, err) &&
           members_read_size(object, "cpuCount", &request->cpu_count, err) &&
           members_read_size(object, "memoryMB", &request->memory_mb, err);
}

void template_request_free(struct template_request *request)
{
    free(request->name);
    free(request->tag);
    json_decref(request->tags);
}
