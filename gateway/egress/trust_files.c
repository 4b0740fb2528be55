#include "gateway/egress/trust_files.h"

#include "gateway/templates/trust.h"
#include "gateway/tls/openssl.h"
#include "gateway/tls/roots.h"
#include "support/memory.h"
#include "support/system.h"

#include <fts.h>

/* Appends the roots that the template has copied from the settings of pip, npm and the like. */
static void add_copied_roots(BIO *bundle, const char *etc_directory)
{
    AUTO(freep) char *directory = system_absolute_path(ETC_CERTIFICATES_NAME, etc_directory);
    FTS *walk =
        memory_check(fts_open((char *[]){directory, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL));
    for (const FTSENT *entry; (entry = fts_read(walk)) != NULL;)
        if (entry->fts_info == FTS_F)
            roots_add_file(bundle, entry->fts_path, 0);
    fts_close(walk);
}

bool trust_files_write(const char *etc_directory, const X509 *ca, struct error *err)
{
    AUTO(freep) char *path = system_absolute_path(TRUST_BUNDLE_NAME, etc_directory);
    if (access(path, F_OK) == 0)
        return true;
    AUTO(bio_freep) BIO *text = memory_check(BIO_new(BIO_s_mem()));
    PEM_write_bio_X509(text, ca);
    roots_add_file(text, system_variable("NODE_EXTRA_CA_CERTS", ""), 0);
    if (!etc_write(etc_directory, TRUST_EXTRA_NAME, bio_span(text), err) ||
        !etc_write(etc_directory, TRUST_WGETRC_NAME,
                   span_of("ca_certificate = /etc/" TRUST_BUNDLE_NAME "\n"), err))
        return false;
    roots_add_all_of_host(text);
    add_copied_roots(text, etc_directory);
    if (etc_write(etc_directory, TRUST_BUNDLE_NAME, bio_span(text), err))
        return true;
    unlink(path);
    return false;
}
