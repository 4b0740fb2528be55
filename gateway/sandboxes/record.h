/*
 * What clients know of a sandbox: its id, its tokens, its settings and its log. A running sandbox
 * has its record in its struct sandbox. A paused one is little more than its record and its files.
 */
#pragma once

#include "gateway/sandboxes/spec.h"
#include "protocol/random.h"
#include "support/buffer.h"

enum sandbox_status {
    SANDBOX_RUNNING,
    SANDBOX_SAVING, /* clients are still told "running", but their traffic waits */
    SANDBOX_PAUSED,
};

enum pause_mode {
    PAUSE_NONE,
    PAUSE_FULL,
    PAUSE_FILES_ONLY,
};

/* A zeroed record is safe to free. */
struct sandbox_record {
    char id[SANDBOX_ID_SIZE];
    char access_token[RANDOM_KEY_SIZE];  /* a client needs this for files and commands */
    char traffic_token[RANDOM_KEY_SIZE]; /* and this for the interpreter and private ports */
    struct sandbox_spec spec;            /* its template is NULL while it is paused */

    /* The rest is set when the sandbox goes live. */
    enum sandbox_status status;
    int64_t serial;        /* is greater for a sandbox that went live later, also across restarts */
    int64_t start_unix_ms; /* when it went live */
    int64_t end_unix_ms;   /* when it expires, or when it was paused */
    int cpu_count;
    int memory_mb;
    int disk_mb;
    json_t *log; /* an array of [UNIX_MS, LEVEL, MESSAGE], or NULL */

    /* Of the last pause. */
    enum pause_mode pause_mode;
    int64_t retention_start_unix_ms;
    char *drop_cause;      /* why the processes of a full pause are gone; NULL if they are not */
    json_t *unsaved;       /* an array of {contextID, reason}, or NULL */
    bool was_unresponsive; /* its server did not answer, so no context was saved */
};

/* Returns a record that the caller frees. Its spec has neither a template nor an origin. */
struct sandbox_record sandbox_record_copy(const struct sandbox_record *record);

/*
 * Gives a resumed sandbox's record what it keeps of the `paused` one: tokens, log and last pause.
 */
void sandbox_record_inherit(struct sandbox_record *record, const struct sandbox_record *paused);

void sandbox_record_free(struct sandbox_record *record);

/* Adds a line to the log, which keeps the last hundred. `level` is "info", "warn" or "error". */
PRINTF_LIKE(3, 4)
void sandbox_record_log(struct sandbox_record *record, const char *level, const char *format, ...);

/* Returns false for a paused sandbox that traffic does not resume. */
static inline bool sandbox_record_takes_traffic(const struct sandbox_record *record)
{
    return record->status != SANDBOX_PAUSED ||
           (record->spec.pause.resumes_on_traffic && record->pause_mode == PAUSE_FULL);
}

/* Returns when a paused sandbox will be deleted, or 0 for never. */
int64_t sandbox_record_deletion_unix_ms(const struct sandbox_record *record);

/* Returns the JSON in which the store keeps a paused sandbox's record. The caller frees it. */
char *sandbox_record_format(const struct sandbox_record *record);

/* Fills the zeroed *record from that JSON. The caller frees it, even after a failure. */
MUST_USE bool sandbox_record_parse(const char *text, struct sandbox_record *record,
                                   struct error *err);
