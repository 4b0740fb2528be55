/*
 * Keeps some memory back, so that the kernel can still report a MemoryError. Without a cgroup, the
 * memory limit is RLIMIT_DATA, and a cell that fills it with small objects would leave nothing for
 * its traceback. The reserve counts towards that limit, but is never touched, and so takes no real
 * memory. Call both functions with the GIL.
 */
#pragma once

/* Takes the reserve, if there is a limit and as much again would be left for the next cell. */
void memory_reserve_hold(void);

void memory_reserve_release(void);
