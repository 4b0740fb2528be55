/* Unpacks a tar archive that may be hostile. Only cellrun-storage links this, and libarchive. */
#pragma once

#include "gateway/storage/id_map.h"

struct unpack_spec {
    int archive_fd;
    const char *directory; /* belongs to the map's root, and may have files already */
    struct id_map id_map;
    long long max_bytes; /* each entry counts as its size, and as one block more */
    bool has_whiteouts;  /* it is a layer of an OCI image, in which .wh.NAME removes NAME */
};

/*
 * Confines this process to the directory for good, and unpacks the archive there. Devices and
 * extended attributes are left out. Adds what it has unpacked to *size_bytes, and fails with
 * ERROR_TOO_LARGE before that would pass the limit.
 */
MUST_USE bool unpack_archive(struct unpack_spec spec, long long *size_bytes, struct error *err);
