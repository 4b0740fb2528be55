#include "gateway/tls/roots.h"

#include "gateway/tls/openssl.h"
#include "support/memory.h"
#include "support/system.h"

const char *const roots_trust_variables[] = {
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", NULL,
};

/* The certificates are not parsed, which would be slow. */
void roots_add_file(BIO *bundle, const char *path, int skipped)
{
    AUTO(bio_freep) BIO *file = BIO_new_file(path, "r");
    char *label;
    char *header;
    unsigned char *data;
    long size;
    for (int i = 0; file != NULL && PEM_read_bio(file, &label, &header, &data, &size); i++) {
        AUTO(bio_freep) BIO *encoded = memory_check(BIO_new(BIO_s_mem()));
        PEM_write_bio(encoded, label, header, data, size);
        const struct span root = bio_span(encoded);
        const struct span known = bio_span(bundle);
        if (i >= skipped && strstr(label, "CERTIFICATE") != NULL &&
            (known.size == 0 || memmem(known.data, known.size, root.data, root.size) == NULL))
            BIO_write(bundle, root.data, (int)root.size);
        OPENSSL_free(label);
        OPENSSL_free(header);
        OPENSSL_free(data);
    }
    ERR_clear_error(); /* the end of the file counts as an error */
}

/* OpenSSL's default path is right only if the library is the system's own. */
void roots_add_system(BIO *bundle)
{
    static const char *const usual_paths[] = {
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem",
    };
    roots_add_file(bundle, X509_get_default_cert_file(), 0);
    for (size_t i = 0; i < COUNT_OF(usual_paths); i++)
        roots_add_file(bundle, usual_paths[i], 0);
}

void roots_add_all_of_host(BIO *bundle)
{
    roots_add_system(bundle);
    for (const char *const *name = roots_trust_variables; *name != NULL; name++)
        roots_add_file(bundle, system_variable(*name, ""), 0);
}

X509_STORE *roots_make_store(struct span pem)
{
    X509_STORE *store = memory_check(X509_STORE_new());
    AUTO(bio_freep) BIO *text = memory_check(BIO_new_mem_buf(pem.data, (int)pem.size));
    while (!BIO_eof(text)) {
        X509 *root = PEM_read_bio_X509(text, NULL, NULL, NULL);
        if (root != NULL)
            X509_STORE_add_cert(store, root);
        X509_free(root);
    }
    ERR_clear_error();
    return store;
}
