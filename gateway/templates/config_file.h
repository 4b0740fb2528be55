/*
 * Reads and writes the configuration files of pip, npm and uv, for registries.c. In memory, a
 * configuration is a JSON object. The readers skip what they do not understand, and never fail.
 */
#pragma once

#include "support/buffer.h"

#include <jansson.h>

/* Each reader returns a new reference. */

/* Reads pip's INI format: an object of strings for each section. Keys come out as "index-url". */
json_t *config_file_read_pip(const char *text);

/* Reads an npmrc: a string for each key, or an array for a key such as "ca[]". */
json_t *config_file_read_npm(const char *text);

/* Reads the TOML that uv's settings use. Numbers and dates come out as null. */
json_t *config_file_read_toml(const char *text);

/* Each writer appends what its reader would turn back into `config`. */
void config_file_write_pip(json_t *config, struct buffer *text);
void config_file_write_npm(json_t *config, struct buffer *text);
void config_file_write_toml(json_t *config, struct buffer *text);
