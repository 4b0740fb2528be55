#include "gateway/isolation/seccomp.h"

#include "support/memory.h"
#include "support/system.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* System calls that fail with EPERM. */
static const char *const denied_calls[] = {
    /* Namespaces and mounts. */
    "unshare",
    "setns",
    "mount",
    "umount2",
    "pivot_root",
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

struct rule {
    const char *call;
    int errnum;
    struct scmp_arg_cmp condition; /* zeroed for none */
};

/* Returns false to stop. */
typedef bool rule_visitor(struct rule rule, void *arg);

/*
 * Denies every socket family but Unix, IP and netlink. Some of the others, such as vsock, bypass
 * the network namespace.
 */
static bool visit_socket_rules(rule_visitor *visit, void *arg)
{
    for (scmp_datum_t family = 0; family < AF_NETLINK; family++) {
        if (family == AF_UNIX || family == AF_INET || family == AF_INET6)
            continue;
        if (!visit((struct rule){"socket", EPERM, SCMP_A0(SCMP_CMP_EQ, family, 0)}, arg))
            return false;
    }
    return visit((struct rule){"socket", EPERM, SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0)}, arg);
}

static bool visit_rules(rule_visitor *visit, void *arg)
{
    for (size_t i = 0; i < COUNT_OF(denied_calls); i++)
        if (!visit((struct rule){.call = denied_calls[i], .errnum = EPERM}, arg))
            return false;
    for (size_t i = 0; i < COUNT_OF(uninspectable_calls); i++)
        if (!visit((struct rule){.call = uninspectable_calls[i], .errnum = ENOSYS}, arg))
            return false;

    const struct rule user_namespaces = {"clone", EPERM,
                                         SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)};
    /* TIOCSTI injects input into a terminal. Linux ignores the upper half of ioctl's request. */
    const struct rule terminal_input = {"ioctl", EPERM,
                                        SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCSTI)};
    return visit_socket_rules(visit, arg) && visit(user_namespaces, arg) &&
           visit(terminal_input, arg);
}

/* For bubblewrap. */

static bool add_to_filter(struct rule rule, void *filter)
{
    return seccomp_rule_add_array(filter, SCMP_ACT_ERRNO((unsigned)rule.errnum),
                                  seccomp_syscall_resolve_name(rule.call),
                                  rule.condition.op != 0 ? 1 : 0, &rule.condition) == 0;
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
    if (!visit_rules(add_to_filter, filter) || !export_bpf(filter, program))
        return error_set(err, ERROR_SYSTEM, "cannot compile the seccomp filter");
    return true;
}

/* For an OCI runtime. */

static bool add_to_json(struct rule rule, void *rules)
{
    static const char *const operators[] = {
        [SCMP_CMP_EQ] = "SCMP_CMP_EQ",
        [SCMP_CMP_GT] = "SCMP_CMP_GT",
        [SCMP_CMP_MASKED_EQ] = "SCMP_CMP_MASKED_EQ",
    };
    json_t *entry = json_pack("{s[s] ss si}", "names", rule.call, "action", "SCMP_ACT_ERRNO",
                              "errnoRet", rule.errnum);
    const struct scmp_arg_cmp *condition = &rule.condition;
    if (condition->op != 0)
        json_object_set_new(entry, "args",
                            json_pack("[{si ss sI sI}]", "index", condition->arg, "op",
                                      operators[condition->op], "value",
                                      (json_int_t)condition->datum_a, "valueTwo",
                                      (json_int_t)condition->datum_b));
    return json_array_append_new(rules, entry) == 0;
}

json_t *seccomp_filter_describe(void)
{
    json_t *rules = json_array();
    if (!visit_rules(add_to_json, rules))
        memory_exhausted();
    return memory_check(json_pack("{ss so}", "defaultAction", "SCMP_ACT_ALLOW", "syscalls", rules));
}
