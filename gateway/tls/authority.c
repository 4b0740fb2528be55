#include "gateway/tls/authority.h"

#include "gateway/storage/state_dir.h"
#include "gateway/tls/openssl.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

const char *const authority_trust_variables[] = {
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", NULL,
};

/* Where distributions keep their roots. OpenSSL's default is right only if it is the system's own.
 */
static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
};

/* The CA. */

static bool load_ca(const char *path, struct certificate *ca, struct error *err)
{
    AUTO(bio_freep) BIO *file = BIO_new_file(path, "r");
    if (file == NULL)
        return error_set(err, ERROR_SYSTEM, "cannot read %s: %s", path, openssl_take_error());
    ca->key = PEM_read_bio_PrivateKey(file, NULL, openssl_refuse_password, NULL);
    ca->x509 = PEM_read_bio_X509(file, NULL, NULL, NULL);
    if (ca->key == NULL || ca->x509 == NULL || !X509_check_private_key(ca->x509, ca->key))
        return error_set(err, ERROR_INVALID, "%s is damaged (%s); delete it to get a new CA", path,
                         openssl_take_error());
    return true;
}

static bool save_ca(const char *path, const struct certificate *ca, struct error *err)
{
    AUTO(bio_freep) BIO *text = memory_check(BIO_new(BIO_s_mem()));
    if (!PEM_write_bio_PrivateKey(text, ca->key, NULL, NULL, 0, NULL, NULL) ||
        !PEM_write_bio_X509(text, ca->x509))
        return error_set(err, ERROR_SYSTEM, "cannot encode the CA: %s", openssl_take_error());
    return state_dir_write_file(path, bio_span(text), 0600, err);
}

static bool load_or_make_ca(const char *path, const char *domain, struct certificate *ca,
                            struct error *err)
{
    if (access(path, F_OK) == 0) {
        if (!load_ca(path, ca, err))
            return false;
        if (!certificate_needs_renewal(ca->x509))
            return true;
        log_line("replacing the CA in %s, which expires; clients must trust the new one", path);
        certificate_free(ca);
    }
    return certificate_make_ca(domain, ca, err) && save_ca(path, ca, err);
}

/* The bundle. */

/* Appends the file's certificates that `bundle` lacks. They are not parsed, which would be slow. */
static void add_roots(BIO *bundle, const char *path)
{
    AUTO(bio_freep) BIO *file = BIO_new_file(path, "r");
    char *label;
    char *header;
    unsigned char *data;
    long size;
    while (file != NULL && PEM_read_bio(file, &label, &header, &data, &size)) {
        AUTO(bio_freep) BIO *encoded = memory_check(BIO_new(BIO_s_mem()));
        PEM_write_bio(encoded, label, header, data, size);
        const struct span root = bio_span(encoded);
        const struct span known = bio_span(bundle);
        if (strstr(label, "CERTIFICATE") != NULL &&
            memmem(known.data, known.size, root.data, root.size) == NULL)
            BIO_write(bundle, root.data, (int)root.size);
        OPENSSL_free(label);
        OPENSSL_free(header);
        OPENSSL_free(data);
    }
    ERR_clear_error(); /* the end of the file counts as an error */
}

/* A trust variable replaces a client's own roots, so the bundle must have those as well. */
static bool write_public_files(const struct authority *authority, struct error *err)
{
    AUTO(bio_freep) BIO *text = memory_check(BIO_new(BIO_s_mem()));
    PEM_write_bio_X509(text, authority->ca.x509);
    if (!state_dir_write_file(authority->certificate_path, bio_span(text), 0644, err))
        return false;

    add_roots(text, X509_get_default_cert_file());
    for (size_t i = 0; i < COUNT_OF(system_bundles); i++)
        add_roots(text, system_bundles[i]);
    for (const char *const *name = authority_trust_variables; *name != NULL; name++)
        add_roots(text, system_variable(*name, ""));
    return state_dir_write_file(authority->bundle_path, bio_span(text), 0644, err);
}

bool authority_open(const char *state_dir, const char *domain, struct authority *authority,
                    struct error *err)
{
    AUTO(freep) char *name = text_format("tls/%s", domain);
    AUTO(closep) int lock_fd = -1;
    if (!state_dir_lock(state_dir, name, &lock_fd, err))
        return false;
    AUTO(freep) char *key_path = text_format("%s/%s/ca-key.pem", state_dir, name);
    authority->certificate_path = text_format("%s/%s/ca.pem", state_dir, name);
    authority->bundle_path = text_format("%s/%s/bundle.pem", state_dir, name);
    return load_or_make_ca(key_path, domain, &authority->ca, err) &&
           write_public_files(authority, err);
}

void authority_free(struct authority *authority)
{
    certificate_free(&authority->ca);
    free(authority->certificate_path);
    free(authority->bundle_path);
    *authority = (struct authority){0};
}
