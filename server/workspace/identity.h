/*
 * Decides which user a workspace request acts as. The E2B SDKs can name a user in each request.
 * That user runs the request's command, owns the files that it creates, and supplies the home
 * directory for its relative paths.
 */
#pragma once

#include "server/workspace/internal.h"

/* The user of one request. The pointers may point into the struct, so do not copy or move it. */
struct identity {
    /* The account that runs the request's command and owns its new files. */
    const struct account *account;

    /* The account whose rights worker threads use, whatever the request names; or NULL. */
    const struct account *worker_account;

    /* The directory that "~" and relative paths refer to. */
    const char *home;

    /* If it is not NULL, the directory that relative paths refer to instead. */
    const char *workdir;

    /* The account that the request named. Zeroed if the request acts as the default user. */
    struct account named_account;
};

/*
 * Fills *identity for the user in the request's `username` parameter, or else in its
 * "Authorization: Basic" header, or else for the default user. Fails with ERROR_UNAUTHENTICATED if
 * the server cannot act as the named user, and with ERROR_UNAVAILABLE after workspace_close. Call
 * identity_free afterwards, even on failure.
 */
MUST_USE bool identity_from_request(const struct workspace *workspace, struct http_request *request,
                                    struct identity *identity, struct error *err);

/* Resolves a request's path, as path_resolve (paths.h) does. The caller frees *path. */
MUST_USE bool identity_resolve_path(const struct identity *identity, const char *given, char **path,
                                    struct error *err);

/* Returns true if the request acts as a user other than the default one. */
bool identity_is_other_user(const struct identity *identity);

/* Frees what the identity owns. A zeroed identity is safe to free. */
void identity_free(struct identity *identity);
