#include "gateway/api/pages.h"

#include "common/http/reply.h"
#include "protocol/e2b/names.h"
#include "protocol/emit.h"
#include "support/memory.h"

#include <limits.h>

enum {
    MAX_PAGE_SIZE = 100
};

const struct page page_of_everything = {.size = INT_MAX};

bool page_read(const struct http_request *request, struct page *page, struct error *err)
{
    *page = (struct page){.size = MAX_PAGE_SIZE};
    return http_number_parameter(request, "nextToken", 0, INT_MAX, &page->offset, err) &&
           http_number_parameter(request, "limit", 1, MAX_PAGE_SIZE, &page->size, err);
}

bool page_reply(struct store *store, const char *sql, const char *const *values, struct page page,
                struct http_request *request, struct error *err)
{
    AUTO(freep)
    char *paged_sql = text_format("%s LIMIT %ld OFFSET %ld", sql, page.size + 1, page.offset);
    AUTO(list_free) struct list items = {0};
    if (store != NULL && !database_run(store->database, paged_sql, values, &items, err))
        return false;
    struct buffer json = {0};
    emit_begin_array(&json);
    for (size_t i = 0; i < items.count && i < (size_t)page.size; i++) {
        emit_item(&json);
        emit_value(&json, span_of(items.items[i]));
    }
    emit_end_array(&json);
    if (items.count > (size_t)page.size)
        http_set_header(request, E2B_NEXT_TOKEN_HEADER, "%ld", page.offset + page.size);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}
