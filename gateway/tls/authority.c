#include "gateway/tls/authority.h"

#include "gateway/storage/state_dir.h"
#include "gateway/tls/openssl.h"
#include "gateway/tls/roots.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <sodium.h>
#include <sys/stat.h>

#define BUNDLE_NAME "bundle.pem"
#define PUBLIC_DIRECTORY "/run/cellrun-gateway"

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

/*
 * Appends the roots that the trust variables name. They may name one of our own bundles in
 * `directory`, from an earlier start. That bundle's CA is left out, in case it has been replaced.
 */
static void add_configured_roots(BIO *bundle, const char *directory)
{
    AUTO(freep) char *plain_bundle = system_absolute_path(BUNDLE_NAME, directory);
    for (const char *const *name = roots_trust_variables; *name != NULL; name++) {
        const char *path = system_variable(*name, "");
        if (strcmp(path, plain_bundle) != 0)
            roots_add_file(bundle, path, system_is_within(path, directory) ? 1 : 0);
    }
}

/* Returns the path of a bundle in `directory` whose name depends on `roots`. The caller frees it.
 */
static char *hashed_bundle_path(const char *directory, struct span roots)
{
    unsigned char hash[crypto_generichash_BYTES];
    char hex[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)roots.data, roots.size, NULL, 0);
    sodium_bin2hex(hex, sizeof hex, hash, sizeof hash);
    return text_format("%s/bundle-%.12s.pem", directory, hex);
}

/*
 * Under sudo, clients run as the user who called it, and cannot read root's state directory. Some
 * fail at once on such a bundle, even if they use no TLS. So they get a public copy.
 */
static void publish_bundle_under_sudo(struct authority *authority, struct span bundle)
{
    if (geteuid() != 0 || getenv("SUDO_UID") == NULL)
        return;
    if (mkdir(PUBLIC_DIRECTORY, 0755) == 0)
        chmod(PUBLIC_DIRECTORY, 0755); /* whatever the umask */
    AUTO(freep) char *path = hashed_bundle_path(PUBLIC_DIRECTORY, bundle);
    struct error err;
    if (!state_dir_write_file(path, bundle, 0644, &err)) {
        log_line("warning: only root can read the bundle of roots: %s", err.text);
        return;
    }
    free(authority->bundle_path);
    authority->bundle_path = text_copy(path);
}

/* A trust variable replaces a client's own roots, so the bundle must have those as well. */
static bool write_public_files(struct authority *authority, const char *directory,
                               struct error *err)
{
    AUTO(bio_freep) BIO *text = memory_check(BIO_new(BIO_s_mem()));
    PEM_write_bio_X509(text, authority->ca.x509);
    authority->certificate_path = system_absolute_path("ca.pem", directory);
    if (!state_dir_write_file(authority->certificate_path, bio_span(text), 0644, err))
        return false;

    roots_add_system(text);
    size_t common_size = bio_span(text).size;
    add_configured_roots(text, directory);

    /* Gateways that were started with different roots must not overwrite each other's bundle. */
    const struct span bundle = bio_span(text);
    const struct span configured = {bundle.data + common_size, bundle.size - common_size};
    authority->bundle_path = configured.size > 0 ? hashed_bundle_path(directory, configured)
                                                 : system_absolute_path(BUNDLE_NAME, directory);
    if (!state_dir_write_file(authority->bundle_path, bundle, 0644, err))
        return false;
    publish_bundle_under_sudo(authority, bundle);
    return true;
}

bool authority_open(const char *state_dir, const char *domain, struct authority *authority,
                    struct error *err)
{
    AUTO(freep) char *name = text_format("tls/%s", domain);
    AUTO(closep) int lock_fd = -1;
    if (!state_dir_lock(state_dir, name, &lock_fd, err))
        return false;
    AUTO(freep) char *directory = system_absolute_path(name, state_dir);
    AUTO(freep) char *key_path = system_absolute_path("ca-key.pem", directory);
    return load_or_make_ca(key_path, domain, &authority->ca, err) &&
           write_public_files(authority, directory, err);
}

void authority_free(struct authority *authority)
{
    certificate_free(&authority->ca);
    free(authority->certificate_path);
    free(authority->bundle_path);
    *authority = (struct authority){0};
}
