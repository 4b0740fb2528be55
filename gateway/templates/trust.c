#include "gateway/templates/trust.h"

#include "support/memory.h"

static const struct {
    const char *name;
    const char *path;
} variables[] = {
    {"SSL_CERT_FILE", "/etc/" TRUST_BUNDLE_NAME},
    {"REQUESTS_CA_BUNDLE", "/etc/" TRUST_BUNDLE_NAME},
    {"CURL_CA_BUNDLE", "/etc/" TRUST_BUNDLE_NAME},
    {"GIT_SSL_CAINFO", "/etc/" TRUST_BUNDLE_NAME},
    {"PIP_CERT", "/etc/" TRUST_BUNDLE_NAME},
    {"NPM_CONFIG_CAFILE", "/etc/" TRUST_BUNDLE_NAME},
    {"NODE_EXTRA_CA_CERTS", "/etc/" TRUST_EXTRA_NAME},
    {"SYSTEM_WGETRC", "/etc/" TRUST_WGETRC_NAME},
};

static bool template_sets(const struct sandbox_template *template, const char *name)
{
    AUTO(freep) char *start = text_format("%s=", name);
    for (size_t i = 0; i < template->variables.count; i++)
        if (text_starts_with(template->variables.items[i], start))
            return true;
    return false;
}

json_t *trust_variables(const struct sandbox_template *template, const json_t *own)
{
    json_t *needed = memory_check(json_object());
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (!template_sets(template, variables[i].name) &&
            json_object_get(own, variables[i].name) == NULL)
            json_object_set_new(needed, variables[i].name, json_string(variables[i].path));
    return needed;
}
