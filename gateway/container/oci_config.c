#include "gateway/container/oci_config.h"

#include "gateway/isolation/paths.h"
#include "gateway/isolation/plan.h"
#include "gateway/isolation/seccomp.h"
#include "support/memory.h"
#include "support/system.h"

/* What root needs to manage packages, users and services. It cannot mount or change the network. */
static const char *const capabilities[] = {
    "CAP_AUDIT_WRITE", "CAP_CHOWN",   "CAP_DAC_OVERRIDE",     "CAP_FOWNER",
    "CAP_FSETID",      "CAP_KILL",    "CAP_NET_BIND_SERVICE", "CAP_SETFCAP",
    "CAP_SETGID",      "CAP_SETPCAP", "CAP_SETUID",           "CAP_SYS_CHROOT",
    "CAP_SYS_PTRACE",
};

static const char *const namespaces[] = {"pid", "ipc", "uts", "mount", "cgroup"};

static const char *const read_only_paths[] = {"/proc/bus", "/proc/irq", "/proc/sys",
                                              "/proc/sysrq-trigger"};

static json_t *make_array(const char *const *texts, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_string(texts[i]));
    return array;
}

/* `options` have commas between them. */
static void add_mount(json_t *mounts, const char *type, const char *source, const char *target,
                      const char *options)
{
    json_t *array = json_array();
    AUTO(freep) char *copy = text_copy(options);
    for (char *rest = copy; rest != NULL;)
        json_array_append_new(array, json_string(strsep(&rest, ",")));
    json_array_append_new(mounts, json_pack("{ss ss ss so}", "type", type, "source", source,
                                            "destination", target, "options", array));
}

static json_t *make_mounts(const struct plan *plan, struct id_map id_map)
{
    AUTO(freep)
    char *shm_options = text_format("nosuid,nodev,mode=1777,size=%dm", plan->image.shm_mb);
    AUTO(freep)
    char *terminal_options = text_format("nosuid,noexec,newinstance,ptmxmode=0666,mode=0620%s",
                                         id_map.kind == ID_MAP_SINGLE ? "" : ",gid=5");
    json_t *mounts = json_array();
    add_mount(mounts, "proc", "proc", "/proc", "nosuid,nodev,noexec");
    add_mount(mounts, "tmpfs", "tmpfs", "/dev", "nosuid,mode=755,size=1m");
    add_mount(mounts, "devpts", "devpts", "/dev/pts", terminal_options);
    add_mount(mounts, "tmpfs", "shm", "/dev/shm", shm_options);
    if (plan->image.is_gvisor) {
        add_mount(mounts, "bind", PLAN_RUN_NAME, IMAGE_RUN_PATH, "bind");
        add_mount(mounts, "bind", "rootfs/tmp", "/tmp",
                  "bind"); /* gVisor would keep /tmp in memory */
    }
    for (size_t i = 0; i < json_array_size(plan->image.mounts); i++) {
        AUTO(freep) char *source = text_format("mount-%zu", i);
        add_mount(mounts, "bind", source, plan_item(json_array_get(plan->image.mounts, i), 1),
                  "rbind");
    }
    return mounts;
}

static json_t *make_process(void)
{
    json_auto_t *kept = make_array(capabilities, COUNT_OF(capabilities));
    return json_pack("{ss s[s] s{si si} s{sO sO sO}}", "cwd", "/", "args",
                     IMAGE_CELLRUN_PATH "/cellrun-guest", "user", "uid", 0, "gid", 0,
                     "capabilities", "bounding", kept, "effective", kept, "permitted", kept);
}

static json_t *make_linux(void)
{
    json_t *types = json_array();
    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        json_array_append_new(types, json_pack("{ss}", "type", namespaces[i]));
    return json_pack("{so so so}", "namespaces", types, "seccomp", seccomp_filter_describe(),
                     "readonlyPaths", make_array(read_only_paths, COUNT_OF(read_only_paths)));
}

/* runc refuses to mount anything there itself. It runs this hook before it changes the root. */
static json_t *make_hooks(const struct plan *plan)
{
    AUTO(freep) char *program = system_find_program("mount");
    if (plan->image.boot_id == NULL || plan->image.is_gvisor || program == NULL)
        return NULL;
    AUTO(freep) char *target = text_format("%s/rootfs" SANDBOX_BOOT_ID_PATH, plan->mount_point);
    return json_pack("{s[{ss s[ssssss]}]}", "createContainer", "path", program, "args", "mount",
                     "--no-mtab", "--no-canonicalize", "--bind", plan->image.boot_id, target);
}

json_t *oci_config_new(const struct plan *plan, struct id_map id_map)
{
    return memory_check(json_pack("{ss ss s{ss} so so so so*}", "ociVersion", "1.0.2", "hostname",
                                  "sandbox", "root", "path", "rootfs", "process", make_process(),
                                  "mounts", make_mounts(plan, id_map), "linux", make_linux(),
                                  "hooks", make_hooks(plan)));
}
