/*
 * Gives another thread a moment to deliver pending output when the process is about to die, by a
 * fatal signal or by exit(). The cause of death stays what it was.
 */
#pragma once

/* Borrows two eventfds: the dying thread writes to the first, then waits on the second. */
void fatal_guard(int request_fd, int done_fd);

/* Ends the guard, before the descriptors close. */
void fatal_unguard(void);

/* Asks and waits, 100 ms at most. Async-signal-safe. Does nothing in a forked child. */
void fatal_rescue(void);
