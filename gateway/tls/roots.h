/* Collects the certificates of trusted CAs in a bundle, which is a memory BIO with PEM text. */
#pragma once

#include "support/buffer.h"

#include <openssl/x509.h>

/* The variables by which clients are told to trust a bundle. The list ends with NULL. */
extern const char *const roots_trust_variables[];

/*
 * Appends the file's certificates that `bundle` lacks, except for its first `skipped` ones. Does
 * nothing if the file cannot be read.
 */
void roots_add_file(BIO *bundle, const char *path, int skipped);

void roots_add_system(BIO *bundle);

/* Appends the system's roots, and those that the gateway's own trust variables name. */
void roots_add_all_of_host(BIO *bundle);

/* Returns a new store of the certificates in a PEM text. */
X509_STORE *roots_make_store(struct span pem);
