/* Writes the files that the variables of templates/trust.h name. */
#pragma once

#include "support/error.h"

#include <openssl/x509.h>

/* Writes them in a template's /etc, unless they are there. */
MUST_USE bool trust_files_write(const char *etc_directory, const X509 *ca, struct error *err);
