/* Ids and keys from the operating system's generator, so that forks and snapshots share none. */
#pragma once

enum {
    UUID_SIZE = 36 + 1,
    RANDOM_KEY_SIZE = 64 + 1,
};

void random_uuid(char uuid[UUID_SIZE]);
void random_key(char key[RANDOM_KEY_SIZE]);
