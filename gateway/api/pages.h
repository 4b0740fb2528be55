/* Lists of records from the store, which clients get a page at a time. */
#pragma once

#include "common/http/request.h"
#include "gateway/storage/store.h"

struct page {
    long offset;
    long size;
};

extern const struct page page_of_everything;

/* Reads the parameters nextToken and limit. */
MUST_USE bool page_read(const struct http_request *request, struct page *page, struct error *err);

/* Replies with an array of the JSON values that `sql` selects. It is empty if `store` is NULL. */
MUST_USE bool page_reply(struct store *store, const char *sql, const char *const *values,
                         struct page page, struct http_request *request, struct error *err);
