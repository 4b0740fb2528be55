/*
 * Gives a program OOM_SCORE_USER_CODE before it runs, for a child that cannot set its own score.
 *
 * A server that guards a token or a socket is not dumpable, and neither are its children until they
 * call exec. Their files in /proc then belong to root. So such a child executes the launcher, which
 * is a mode of cellrun-subreaper. The launcher sets the score, and executes the program.
 */
#pragma once

#define OOM_LAUNCHER_OPTION "--user-code"

/* Returns the launcher's arguments. The caller frees the array, which borrows all the strings. */
char **oom_launcher_new_argv(const char *launcher_path, char *const *argv);

/*
 * Executes the file `path` through the launcher. Like execve, it returns only on failure, and sets
 * errno. Allocates nothing, so a child may call it after vfork.
 */
void oom_launcher_execute(char **launcher_argv, const char *path, char *const *environment);

/* The launcher itself. Returns an exit status if it cannot execute the program. */
int oom_launcher_main(char **launcher_argv);
