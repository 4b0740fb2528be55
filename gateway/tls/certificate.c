#include "gateway/tls/certificate.h"

#include "gateway/tls/openssl.h"
#include "protocol/random.h"
#include "support/memory.h"

#include <openssl/x509v3.h>
#include <sodium.h>

enum {
    CA_LIFETIME_DAYS = 3650,
    SERVER_LIFETIME_DAYS = 90,
    RENEWAL_DAYS = 30,
    CLOCK_SKEW_DAYS = 1,
    SECONDS_PER_DAY = 24 * 60 * 60,
};

struct extension {
    int nid;
    const char *value; /* in the syntax of openssl.cnf */
};

struct certificate_spec {
    const char *common_name;
    int lifetime_days;
    const struct extension *extensions; /* ends with a zeroed row */
};

static bool add_extensions(X509 *x509, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, x509, NULL, NULL, 0);
    for (const struct extension *row = extensions; row->value != NULL; row++) {
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, row->nid, row->value);
        bool is_added = extension != NULL && X509_add_ext(x509, extension, -1);
        X509_EXTENSION_free(extension);
        if (!is_added)
            return false;
    }
    return true;
}

/* Fills in `made`, with a new key. `issuer` signs it, and is `made` itself for a CA. */
static bool make(struct certificate_spec spec, const struct certificate *issuer,
                 struct certificate *made, struct error *err)
{
    made->key = EVP_EC_gen("P-256");
    X509 *x509 = made->x509 = memory_check(X509_new());
    uint64_t serial;
    randombytes_buf(&serial, sizeof serial);
    bool is_made =
        made->key != NULL && X509_set_version(x509, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(x509), serial) &&
        X509_time_adj_ex(X509_getm_notBefore(x509), -CLOCK_SKEW_DAYS, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(x509), spec.lifetime_days, 0, NULL) &&
        X509_NAME_add_entry_by_NID(X509_get_subject_name(x509), NID_commonName, MBSTRING_ASC,
                                   (const unsigned char *)spec.common_name, -1, -1, 0) &&
        X509_set_issuer_name(x509, X509_get_subject_name(issuer->x509)) &&
        X509_set_pubkey(x509, made->key) && add_extensions(x509, issuer->x509, spec.extensions) &&
        X509_sign(x509, issuer->key, EVP_sha256());
    if (!is_made)
        return error_set(err, ERROR_SYSTEM, "cannot make a certificate: %s", openssl_take_error());
    return true;
}

bool certificate_make_ca(const char *domain, struct certificate *ca, struct error *err)
{
    /* Clients look a CA up by its name, so the CAs of two machines must not share one. */
    char digits[RANDOM_KEY_SIZE];
    random_key(digits);
    AUTO(freep)
    char *name =
        text_format("cellrun CA %.8s for %.40s", digits, domain != NULL ? domain : "sandboxes");
    AUTO(freep) char *constraints = NULL;
    if (domain != NULL)
        constraints = text_format(
            "critical,permitted;DNS:%s,excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::", domain);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_name_constraints, constraints}, /* without any, this row ends the list */
        {0},
    };
    return make((struct certificate_spec){name, CA_LIFETIME_DAYS, extensions}, ca, ca, err);
}

bool certificate_issue(const struct certificate *ca, const char *domain, struct certificate *issued,
                       struct error *err)
{
    AUTO(freep) char *names = text_format("DNS:*.%s,DNS:%s", domain, domain);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_alt_name, names},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid"},
        {0},
    };
    return make((struct certificate_spec){"cellrun gateway", SERVER_LIFETIME_DAYS, extensions}, ca,
                issued, err);
}

bool certificate_needs_renewal(const X509 *x509)
{
    time_t soon = time(NULL) + (time_t)RENEWAL_DAYS * SECONDS_PER_DAY;
    return ASN1_TIME_cmp_time_t(X509_get0_notAfter(x509), soon) < 0;
}

void certificate_free(struct certificate *certificate)
{
    X509_free(certificate->x509);
    EVP_PKEY_free(certificate->key);
    *certificate = (struct certificate){0};
}
