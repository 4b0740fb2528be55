/*
 * Runs a command as a wrapper such as `timeout` does: with this process's terminal, descriptors and
 * environment, so that to its caller the wrapper behaves as the command alone would.
 */
#pragma once

/*
 * Runs the command, and returns its status as waitpid gives it. Signals that another process sends
 * to this one are passed on, and the command is killed if this process dies. Those signals stay
 * blocked afterwards, so that they cannot cut the caller's clean-up short.
 */
int foreground_run(char *const *argv);

/* Returns the exit status to end with. After Ctrl-C, dies of SIGINT, so that a shell's loop stops.
 */
int foreground_end_alike(int status);
