#include "server/contexts/large_document.h"

#include "support/memory.h"

#include <malloc.h>

struct release {
    struct work work;
    json_t *document;
};

static bool run(struct work *work, struct error *err)
{
    /*
     * Turn off malloc's fast bins, which put off merging freed blocks. Merging millions of blocks
     * would otherwise fall to the next malloc_trim, which runs on the event loop.
     */
    mallopt(M_MXFAST, 0);
    json_decref(CONTAINER_OF(work, struct release, work)->document);
    return true;
}

static void done(struct work *work, const struct error *err)
{
    free(CONTAINER_OF(work, struct release, work));
}

void large_document_release(struct worker_pool *workers, json_t *document)
{
    if (document == NULL)
        return;
    struct release *release = NEW(struct release);
    *release = (struct release){.work = {.run = run, .done = done}, .document = document};
    worker_pool_submit(workers, &release->work);
}
