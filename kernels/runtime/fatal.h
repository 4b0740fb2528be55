/*
 * Keeps a cell's last output from being lost when the kernel dies by a fatal signal or by exit().
 * The dying thread asks another thread (see service.h) to send the pending output, and waits
 * briefly for it. The process then dies with the same signal or exit status as it would have.
 */
#pragma once

/*
 * Makes exit() and the fatal signals call fatal_flush_output. Signals that are already handled or
 * ignored are left alone. Borrows two eventfds: the dying thread writes to request_fd, and the
 * other thread writes to done_fd when it has sent the output.
 */
void fatal_enable_flush(int request_fd, int done_fd);

/* Makes fatal_flush_output do nothing from now on. Call this before closing the two eventfds. */
void fatal_disable_flush(void);

/*
 * Asks the other thread to send the pending output, and waits 100 ms for it, unless extended. Is
 * async-signal-safe. Does nothing unless this very process, and not a parent that forked it, has
 * called fatal_enable_flush.
 */
void fatal_flush_output(void);

/*
 * Lets a flush take a second longer. The service thread calls this once it has published the last
 * output, which shows that it is not stuck on a lock that the crashed thread holds.
 */
void fatal_extend_flush(void);
