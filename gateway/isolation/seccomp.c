#include "gateway/isolation/seccomp.h"

#include "support/memory.h"
#include "support/system.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define DENY SCMP_ACT_ERRNO(EPERM)

/* System calls that fail with EPERM. */
static const char *const denied_calls[] = {
    /* Namespaces and mounts. */
    "unshare",
    "setns",
    "mount",
    "umount2",
    "pivot_root",
    "chroot",
    "open_tree",
    "move_mount",
    "fsopen",
    "fsconfig",
    "fsmount",
    "fspick",
    "mount_setattr",
    "open_by_handle_at",
    /* State that no namespace isolates, and that sandboxes would share with the host. */
    "add_key",
    "keyctl",
    "request_key",
    "syslog",
    "acct",
    "quotactl",
    "swapon",
    "swapoff",
    "reboot",
    "kexec_load",
    "kexec_file_load",
    "init_module",
    "finit_module",
    "delete_module",
    /* Large interfaces that have had many vulnerabilities. */
    "bpf",
    "perf_event_open",
    "userfaultfd",
    "fanotify_init",
    "modify_ldt",
};

/*
 * System calls that fail with ENOSYS, so that libraries fall back to older calls. These take their
 * real arguments in memory, where a seccomp filter cannot inspect them.
 */
static const char *const uninspectable_calls[] = {"clone3", "io_uring_setup", "io_uring_enter",
                                                  "io_uring_register"};

static bool add_rules(scmp_filter_ctx filter, uint32_t action, const char *const *names,
                      size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(names[i]), 0) != 0)
            return false;
    return true;
}

static bool deny_if(scmp_filter_ctx filter, int call, struct scmp_arg_cmp condition)
{
    return seccomp_rule_add_array(filter, DENY, call, 1, &condition) == 0;
}

/*
 * Denies every socket family but Unix, IP and netlink. Some of the others, such as vsock, bypass
 * the network namespace.
 */
static bool deny_other_socket_families(scmp_filter_ctx filter)
{
    if (!deny_if(filter, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0)))
        return false;
    for (scmp_datum_t family = 0; family < AF_NETLINK; family++) {
        if (family == AF_UNIX || family == AF_INET || family == AF_INET6)
            continue;
        if (!deny_if(filter, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, family, 0)))
            return false;
    }
    return true;
}

static bool add_all_rules(scmp_filter_ctx filter)
{
    if (!add_rules(filter, DENY, denied_calls, COUNT_OF(denied_calls)))
        return false;
    if (!add_rules(filter, SCMP_ACT_ERRNO(ENOSYS), uninspectable_calls,
                   COUNT_OF(uninspectable_calls)))
        return false;
    if (!deny_other_socket_families(filter))
        return false;
    if (!deny_if(filter, SCMP_SYS(clone),
                 SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)))
        return false;

    /* TIOCSTI injects input into a terminal. Linux ignores the upper half of ioctl's request. */
    return deny_if(filter, SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCSTI));
}

/* Appends the filter's BPF to `program`, by way of a file, since libseccomp writes only to one. */
static bool export_bpf(scmp_filter_ctx filter, struct buffer *program)
{
    AUTO(closep) int fd = memfd_create("filter", MFD_CLOEXEC);
    if (seccomp_export_bpf(filter, fd) != 0 || lseek(fd, 0, SEEK_SET) != 0)
        return false;
    return system_read(fd, SMALL_FILE_SIZE, program);
}

static void release_filter(scmp_filter_ctx *filter)
{
    seccomp_release(*filter);
}

bool seccomp_filter_compile(struct buffer *program, struct error *err)
{
    AUTO(release_filter) scmp_filter_ctx filter = memory_check(seccomp_init(SCMP_ACT_ALLOW));
    /* Linux loads a binary tree of system calls faster than a list. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    if (!add_all_rules(filter) || !export_bpf(filter, program))
        return error_set(err, ERROR_SYSTEM, "cannot compile the seccomp filter");
    return true;
}
