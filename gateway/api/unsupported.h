/*
 * Answers the parts of E2B's API that the gateway lacks, each with what to use instead. The status
 * is 501: the SDKs would take a 404 to mean that the sandbox is gone, and would retry a 503.
 */
#pragma once

#include "common/http/server.h"

MUST_USE http_handler unsupported_handle;
