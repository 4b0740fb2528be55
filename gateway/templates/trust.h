/*
 * Makes a sandbox's programs trust the CA under which HTTPS is intercepted. Only sandboxes with
 * rules for headers get the variables. egress/trust_files.c writes the files that they name.
 */
#pragma once

#include "gateway/templates/etc.h"
#include "gateway/templates/template.h"

/* In /etc. The bundle replaces a program's own roots, and the extra file is added to Node's. */
#define TRUST_BUNDLE_NAME ETC_CERTIFICATES_NAME "/egress-bundle.pem"
#define TRUST_EXTRA_NAME ETC_CERTIFICATES_NAME "/egress-extra.pem"
#define TRUST_WGETRC_NAME ETC_CERTIFICATES_NAME "/egress-wgetrc"

/*
 * Returns a new object of the variables that a sandbox needs, without those that the template's
 * `envs` or the object `own` set. `own` may be NULL.
 */
json_t *trust_variables(const struct sandbox_template *template, const json_t *own);
