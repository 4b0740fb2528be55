#include "server/contexts/arrivals.h"

#include <stdbool.h>
#include <string.h>

void arrivals_add(struct arrivals *arrivals, struct arrival *arrival)
{
    TAILQ_INSERT_TAIL(arrivals, arrival, link);
}

static bool has_earlier_for_same_context(const struct arrivals *arrivals,
                                         const struct arrival *arrival)
{
    if (arrival->context_id[0] == '\0')
        return false;
    for (const struct arrival *earlier = TAILQ_FIRST(arrivals); earlier != arrival;
         earlier = TAILQ_NEXT(earlier, link))
        if (strcmp(earlier->context_id, arrival->context_id) == 0)
            return true;
    return false;
}

void arrivals_advance(struct arrivals *arrivals, struct arrival *arrival, enum arrival_state state)
{
    arrival->state = state;
    for (struct arrival *each = TAILQ_FIRST(arrivals), *next;
         each != NULL && each->state != ARRIVAL_UNROUTED; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->state == ARRIVAL_PARSED && !has_earlier_for_same_context(arrivals, each)) {
            TAILQ_REMOVE(arrivals, each, link);
            each->proceed(each);
        }
    }
}
