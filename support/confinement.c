#include "support/confinement.h"

#include "support/system.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* The packet holds data_limit_bytes, and then the seccomp program. */
bool confinement_send(int socket_fd, const struct confinement *confinement)
{
    AUTO(buffer_free) struct buffer packet = {0};
    buffer_add(&packet, &confinement->data_limit_bytes, sizeof confinement->data_limit_bytes);
    buffer_add(&packet, confinement->seccomp_program.data, confinement->seccomp_program.size);
    return packet_send(socket_fd, buffer_span(&packet), confinement->cgroup_fds);
}

/* Linux checks the rights of whoever opened a cgroup's file, and takes 0 to mean the writer. */
static bool join_cgroups(struct packet_fds cgroup_fds)
{
    for (size_t i = 0; i < cgroup_fds.count; i++)
        if (!system_write(cgroup_fds.items[i], span_of("0")))
            return false;
    return true;
}

static bool limit_data(long long bytes)
{
    const struct rlimit limit = {(rlim_t)bytes, (rlim_t)bytes};
    return bytes == 0 || setrlimit(RLIMIT_DATA, &limit) == 0;
}

/*
 * A bubblewrap that was built with old kernel headers leaves the newer capabilities in the bounding
 * set, and takes away the right to drop them. That is harmless, because with no_new_privs no
 * program can gain one.
 */
static bool drop_capabilities(void)
{
    int is_in_bounding_set;
    for (long number = 0; (is_in_bounding_set = prctl(PR_CAPBSET_READ, number)) >= 0; number++)
        if (is_in_bounding_set && prctl(PR_CAPBSET_DROP, number) < 0 && errno != EPERM)
            return false;

    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0)
        return false;
    return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0;
}

static bool load_seccomp_program(struct span program)
{
    const struct sock_fprog filter = {
        .len = (unsigned short)(program.size / sizeof(struct sock_filter)),
        .filter = (struct sock_filter *)program.data,
    };
    return program.size == 0 || prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter) == 0;
}

/* Leaves the packet's seccomp program in `packet`. */
static bool receive_and_limit(int socket_fd, struct buffer *packet, struct error *err)
{
    AUTO(packet_fds_close) struct packet_fds cgroup_fds = {0};
    long long data_limit_bytes;
    if (!packet_receive(socket_fd, packet, &cgroup_fds) || packet->size < sizeof data_limit_bytes)
        return error_errno(err, "cannot receive the sandbox's limits");
    memcpy(&data_limit_bytes, packet->data, sizeof data_limit_bytes);
    buffer_drop(packet, sizeof data_limit_bytes);

    umask(022);
    if (!join_cgroups(cgroup_fds))
        return error_errno(err, "cannot join the sandbox's cgroup");
    if (!limit_data(data_limit_bytes))
        return error_errno(err, "cannot limit the memory");
    return true;
}

bool confinement_apply_limits(int socket_fd, struct error *err)
{
    AUTO(buffer_free) struct buffer packet = {0};
    return receive_and_limit(socket_fd, &packet, err);
}

bool confinement_apply(int socket_fd, struct error *err)
{
    AUTO(buffer_free) struct buffer packet = {0};
    if (!receive_and_limit(socket_fd, &packet, err))
        return false;
    if (!drop_capabilities())
        return error_errno(err, "cannot drop the capabilities");
    if (!load_seccomp_program(buffer_span(&packet)))
        return error_errno(err, "cannot load the seccomp filter");
    return true;
}
