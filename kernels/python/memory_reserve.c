#include "kernels/python/memory_reserve.h"

#include <stddef.h>
#include <sys/mman.h>
#include <sys/resource.h>

static const size_t reserve_size = (size_t)16 << 20;

/* It is global because the limit is the whole process's. NULL while the reserve is not held. */
static char *reserve;

void memory_reserve_hold(void)
{
    struct rlimit limit;
    if (reserve != NULL || getrlimit(RLIMIT_DATA, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
        return;
    char *twice =
        mmap(NULL, 2 * reserve_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (twice == MAP_FAILED)
        return;
    munmap(twice + reserve_size, reserve_size);
    reserve = twice;
}

void memory_reserve_release(void)
{
    if (reserve != NULL)
        munmap(reserve, reserve_size);
    reserve = NULL;
}
