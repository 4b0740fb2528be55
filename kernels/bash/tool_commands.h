/*
 * Makes a cell's tools commands. Each is a link to cellrun-tool (tool_main.c), in a directory that
 * is on the cell's PATH. Beside the links is a file with the metadata of protocol/tool_protocol.h.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

/* The environment variable that holds the directory's path, and the name of the file in it. */
#define TOOL_DIRECTORY_VARIABLE "CELLRUN_TOOL_DIRECTORY"
#define TOOL_METADATA_FILE "tools.json"

/* Call tool_commands_remove afterwards, even if this fails. */
MUST_USE bool tool_commands_add(const char *directory, struct span metadata, struct error *err);

void tool_commands_remove(const char *directory, struct span metadata);
