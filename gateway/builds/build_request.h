/* Parses the body that starts a build. Every error's text is meant for the client. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"
#include "support/list.h"

#include <jansson.h>

enum step_type {
    STEP_RUN,     /* the command, and its user or "" */
    STEP_COPY,    /* the source, the target, the owner or "", and the mode in octal or "" */
    STEP_ENV,     /* a name and a value, any number of times */
    STEP_WORKDIR, /* the path */
    STEP_USER,    /* the name */
};

struct build_step {
    enum step_type type;
    struct list args; /* exactly those that the type lists */
    char *files_hash; /* names the upload of a COPY; otherwise NULL */
    bool is_forced;   /* it must not come from the cache */
};

/* A zeroed request is safe to free. */
struct build_request {
    char *from_image; /* as image_parse_name gives it; NULL if there is a `from_template` */
    char *from_template;
    char *credentials; /* USER:PASSWORD for the image's registry, or NULL */
    bool is_forced;
    struct build_step *steps;
    size_t step_count;
    char *start; /* may be NULL, as may `ready` */
    char *ready;
};

/* What the SDKs build on if they are given no image. */
#define BUILD_DEFAULT_IMAGE "e2bdev/base"

/* Fills the zeroed *request, which the caller frees even after a failure. */
MUST_USE bool build_request_parse(struct span body, struct build_request *request,
                                  struct error *err);

void build_request_free(struct build_request *request);

/* Returns a name such as "RUN". */
const char *step_type_name(enum step_type type);

/*
 * Fails unless `hash`, which may be NULL, is 64 hex digits in lower case, and so safe as a file's
 * name.
 */
MUST_USE bool build_check_files_hash(const char *hash, struct error *err);
