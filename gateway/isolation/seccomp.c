#include "gateway/isolation/seccomp.h"

#include "support/memory.h"
#include "support/system.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define REFUSE SCMP_ACT_ERRNO(EPERM)

static const char *const refused_calls[] = {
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
    /* What no namespace divides. */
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
    /* Large, and often flawed. */
    "bpf",
    "perf_event_open",
    "userfaultfd",
    "fanotify_init",
    "modify_ldt",
};

/* The filter cannot see into these. Told that there are none, libraries use the older calls. */
static const char *const hidden_calls[] = {"clone3", "io_uring_setup", "io_uring_enter",
                                           "io_uring_register"};

static bool refuse_all(scmp_filter_ctx filter, uint32_t action, const char *const *names,
                       size_t count)
{
    bool is_added = true;
    for (size_t i = 0; i < count; i++)
        is_added &=
            seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(names[i]), 0) == 0;
    return is_added;
}

static bool refuse_if(scmp_filter_ctx filter, int call, struct scmp_arg_cmp condition)
{
    return seccomp_rule_add_array(filter, REFUSE, call, 1, &condition) == 0;
}

/* Some families, such as vsock, pass by the network namespace. */
static bool refuse_odd_sockets(scmp_filter_ctx filter)
{
    bool is_added = refuse_if(filter, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0));
    for (scmp_datum_t family = 0; family < AF_NETLINK; family++)
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
            is_added &= refuse_if(filter, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, family, 0));
    return is_added;
}

bool filter_compile(struct buffer *program, struct error *err)
{
    scmp_filter_ctx filter = memory_check(seccomp_init(SCMP_ACT_ALLOW));
    AUTO(closep) int fd = memfd_create("filter", MFD_CLOEXEC);
    bool is_compiled =
        refuse_all(filter, REFUSE, refused_calls, COUNT_OF(refused_calls)) &&
        refuse_all(filter, SCMP_ACT_ERRNO(ENOSYS), hidden_calls, COUNT_OF(hidden_calls)) &&
        refuse_odd_sockets(filter) &&
        refuse_if(filter, SCMP_SYS(clone),
                  SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)) &&
        refuse_if(filter, SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCSTI)) &&
        seccomp_export_bpf(filter, fd) == 0 && lseek(fd, 0, SEEK_SET) == 0 &&
        system_read(fd, SMALL_FILE_SIZE, program);
    seccomp_release(filter);
    return is_compiled || error_set(err, ERROR_SYSTEM, "cannot compile the seccomp filter");
}
