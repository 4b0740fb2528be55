/*
 * Checks the fingerprint that a Python fork server reports (cellrun_kernel/fingerprint.py). It is a
 * JSON object that maps paths to their modification times, as strings in nanoseconds.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Returns true if one of the paths has changed, as it does when packages are installed. */
bool fingerprint_is_stale(json_t *fingerprint);
