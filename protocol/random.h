/*
 * Generates random ids and secret keys. The bytes come from the operating system on every call, so
 * that forked processes, or machines resumed from one snapshot, never produce the same values.
 */
#pragma once

/* Both sizes include the terminating NUL. */
enum {
    UUID_SIZE = 36 + 1,
    RANDOM_KEY_SIZE = 64 + 1,
};

/* Writes a version 4 UUID, in lower case and with hyphens. */
void random_uuid(char uuid[UUID_SIZE]);

/* Writes 256 random bits as hex digits. */
void random_key(char key[RANDOM_KEY_SIZE]);
