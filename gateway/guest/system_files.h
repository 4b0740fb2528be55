/*
 * Gives any image what programs expect of a sandbox. What the image has of these is left as it is.
 */
#pragma once

#include "support/error.h"

/*
 * Adds the users root and user, sudo for the latter, /bin/bash, the sandbox's host name, and the
 * host's registry settings. Always replaces /etc/resolv.conf.
 */
MUST_USE bool system_files_prepare(struct error *err);

/* Appends a line to a file, which is made if need be, unless the file has that line. */
MUST_USE bool system_files_add_line(const char *path, const char *line, struct error *err);
