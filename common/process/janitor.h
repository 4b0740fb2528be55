/* The janitor is a process that waits for its parent to end, even by a crash, and then cleans up.
 */
#pragma once

/*
 * Forks a janitor that will call `clean_up`. Returns a descriptor for janitor_finish, or -1 if the
 * janitor could not be started. Call this at start-up, because the janitor keeps a copy of all the
 * memory that the caller has at this moment.
 */
int janitor_start(void (*clean_up)(void *arg), void *arg);

/*
 * Makes the janitor clean up now, blocks until it is done, and closes *janitor_fd, which may be -1.
 * It reaps any child meanwhile, so call it only when nothing else waits for children.
 */
void janitor_finish(int *janitor_fd);
