#include "gateway/storage/database.h"

#include "support/memory.h"

enum {
    BUSY_TIMEOUT_MS = 5000
};

static bool fail(sqlite3 *database, struct error *err)
{
    enum error_kind kind = sqlite3_errcode(database) == SQLITE_FULL ? ERROR_NO_SPACE : ERROR_SYSTEM;
    error_set(err, kind, "the store's records: %s", sqlite3_errmsg(database));
    if (!sqlite3_get_autocommit(database))
        sqlite3_exec(database, "ROLLBACK", NULL, NULL, NULL);
    return false;
}

bool database_open(const char *path, sqlite3 **database, struct error *err)
{
    if (sqlite3_open(path, database) != SQLITE_OK)
        return fail(*database, err);
    sqlite3_busy_timeout(*database, BUSY_TIMEOUT_MS);
    return true;
}

static void finalize(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

static bool run_statement(sqlite3_stmt *statement, const char *const *values, struct list *results)
{
    for (int i = 0; values != NULL && i < sqlite3_bind_parameter_count(statement); i++)
        if (sqlite3_bind_text(statement, i + 1, values[i], -1, SQLITE_STATIC) != SQLITE_OK)
            return false;
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        for (int i = 0; results != NULL && i < sqlite3_column_count(statement); i++) {
            const char *text = (const char *)sqlite3_column_text(statement, i);
            LIST_ADD(results, text != NULL ? text : "");
        }
    }
    return status == SQLITE_DONE;
}

bool database_run(sqlite3 *database, const char *sql, const char *const *values,
                  struct list *results, struct error *err)
{
    while (*sql != '\0') {
        AUTO(finalize) sqlite3_stmt *statement = NULL;
        if (sqlite3_prepare_v2(database, sql, -1, &statement, &sql) != SQLITE_OK)
            return fail(database, err);
        if (statement != NULL && !run_statement(statement, values, results))
            return fail(database, err);
    }
    return true;
}
