/* The log format of --log-format json: one JSON object on each line. */
#pragma once

#include "support/log.h"

/* For log_set_formatter. */
log_formatter json_log_format;
