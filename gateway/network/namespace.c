#include "gateway/network/namespace.h"

#include "support/memory.h"
#include "support/scoped.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdalign.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

enum {
    STACK_SIZE = 128 * 1024
};

struct call {
    int namespace_fd;
    int owner_fd; /* the user namespace that owns it */
    namespace_function *function;
    void *arg;
    struct error *err;
    bool has_succeeded;
};

bool namespace_open(pid_t pid, int *fd, struct error *err)
{
    AUTO(freep) char *path = text_format("/proc/%d/ns/net", pid);
    *fd = open(path, O_RDONLY | O_CLOEXEC);
    if (*fd < 0)
        return error_errno(err, "cannot reach the sandbox's network");
    return true;
}

static int run_child(void *arg)
{
    struct call *call = arg;
    if (setns(call->owner_fd, CLONE_NEWUSER) < 0 || setns(call->namespace_fd, CLONE_NEWNET) < 0)
        error_errno(call->err, "cannot enter the sandbox's network");
    else
        call->has_succeeded = call->function(call->arg, call->err);
    return 0;
}

/*
 * A process with threads cannot enter a user namespace, so a child does. This thread is suspended
 * meanwhile, as with vfork. The child sends no SIGCHLD, which keeps it from the reaper.
 */
bool namespace_run(int namespace_fd, namespace_function *function, void *arg, struct error *err)
{
    AUTO(closep) int owner_fd = ioctl(namespace_fd, NS_GET_USERNS);
    struct call call = {.namespace_fd = namespace_fd,
                        .owner_fd = owner_fd,
                        .function = function,
                        .arg = arg,
                        .err = err};
    error_set(err, ERROR_SYSTEM, "the process that sets up the sandbox's network was killed");
    alignas(max_align_t) char stack[STACK_SIZE];
    BLOCK_SIGNALS();
    pid_t pid = clone(run_child, stack + sizeof stack, CLONE_VM | CLONE_FILES | CLONE_VFORK, &call);
    if (pid < 0)
        return error_errno(err, "cannot enter the sandbox's network");
    waitpid(pid, NULL, __WALL);
    return call.has_succeeded;
}
