/*
 * Carries out one step of a build. builds/build_request.h has checked and completed its arguments.
 */
#pragma once

#include "gateway/guest/guest.h"
#include "support/error.h"

/* Sets *status to the exit status of a RUN, and leaves it as it is for the other steps. */
MUST_USE bool steps_run(const struct guest *guest, int *status, struct error *err);
