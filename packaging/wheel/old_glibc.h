/*
 * What cellrun uses that glibc 2.28 lacks. The self-contained wheel is built against that version,
 * and its build includes this header ahead of every C file.
 */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SYS_mount_setattr __NR_mount_setattr
#define SYS_pidfd_open __NR_pidfd_open
#define SYS_pidfd_send_signal __NR_pidfd_send_signal

/*
 * Closes the descriptors from `lowest` up that /proc lists. Returns false if it cannot list them.
 */
static inline bool old_glibc_close_listed(int lowest)
{
    close(lowest); /* so that there is a free descriptor for the directory */
    int directory = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return false;
    _Alignas(struct dirent64) char entries[1024];
    long size;
    while ((size = syscall(SYS_getdents64, directory, entries, sizeof entries)) > 0) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            int fd = (int)strtol(entry->d_name, NULL, 10);
            if (entry->d_name[0] != '.' && fd >= lowest && fd != directory)
                close(fd);
            at += entry->d_reclen;
        }
    }
    close(directory);
    return size == 0;
}

/* This allocates nothing, so a child may call it after vfork. close_range came with Linux 5.9. */
static inline void closefrom(int lowest)
{
    if (syscall(__NR_close_range, lowest, ~0U, 0) < 0 && !old_glibc_close_listed(lowest))
        abort();
}

/* Returns a signal's name without "SIG", or NULL. The numbers are those of x86-64 and arm64. */
static inline const char *sigabbrev_np(int number)
{
    static const char *const names[] = {
        NULL,   "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1",
        "SEGV", "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN",
        "TTOU", "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS",
    };
    return number > 0 && number <= SIGSYS ? names[number] : NULL;
}
