/* Runs SQL on an SQLite database. All values go in and come out as text. */
#pragma once

#include "support/error.h"
#include "support/list.h"

#include <sqlite3.h>

/* The values of ?1, ?2 and so on. NULL stands for SQL's NULL. */
#define SQL_VALUES(...) ((const char *const[]){__VA_ARGS__})

/* The present time, in RFC 3339. */
#define SQL_NOW "strftime('%Y-%m-%dT%H:%M:%fZ')"

/* Opens or creates the file. The caller calls sqlite3_close, even after a failure. */
MUST_USE bool database_open(const char *path, sqlite3 **database, struct error *err);

/*
 * Runs each statement of `sql` with the same `values`. Appends the columns of every resulting row
 * to `results`, with "" for NULL. Both may be NULL. A failure rolls back any open transaction.
 */
MUST_USE bool database_run(sqlite3 *database, const char *sql, const char *const *values,
                           struct list *results, struct error *err);
