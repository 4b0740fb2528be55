/*
 * Turns the body of an upload into files, as the body arrives. The body is one raw file or a
 * multipart form, and may be gzipped. No file appears, and no directory is made, until the whole
 * body has been found valid.
 *
 * These functions block, so upload.c calls them on worker threads, one call at a time.
 */
#pragma once

#include "common/process/oom_monitor.h"
#include "server/workspace/identity.h"

/* What the request's head says. The writer borrows it, and all that it points to. */
struct upload_options {
    struct identity identity;
    char *form_content_type; /* NULL if the body is one raw file */
    bool is_gzip;
    char *path;           /* overrides the filenames in a form; may be NULL */
    struct list metadata; /* is stored with every file */
    int64_t body_length;  /* or HTTP_UNKNOWN_LENGTH */
    int max_mb;           /* for all the files together; 0 for no limit but the disk */
    const struct oom_monitor *oom_monitor; /* borrowed */
};

struct upload_writer;

/*
 * Sets *out, which the caller frees even after a failure. Fails if the head alone shows that the
 * upload cannot succeed, for instance because it is too large for the limit or for the disk.
 */
MUST_USE bool upload_writer_start(const struct upload_options *options, struct upload_writer **out,
                                  struct error *err);

/* Takes the next bytes of the body. */
MUST_USE bool upload_writer_add(struct upload_writer *writer, struct span bytes, struct error *err);

/* At the end of the body: puts the files in place, and appends a JSON array of them to `reply`. */
MUST_USE bool upload_writer_commit(struct upload_writer *writer, struct buffer *reply,
                                   struct error *err);

/* Discards the files that have not been put in place. Accepts NULL. */
void upload_writer_free(struct upload_writer *writer);
