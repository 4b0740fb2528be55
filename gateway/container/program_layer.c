#include "gateway/container/program_layer.h"

#include "common/process/spawn.h"
#include "gateway/container/libraries.h"
#include "gateway/container/plan_reader.h"
#include "gateway/isolation/paths.h"
#include "protocol/document.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

/* All paths here start from the layer's root, which is the working directory while it is made. */
#define OWN "." IMAGE_CELLRUN_PATH
#define NATIVE_MODULE "cellrun_kernel/_native.abi3.so"

static const struct {
    const char *name;
    const char *name_in_layer;
} programs[] = {
    {"cellrun", "cellrun"},
    {"cellrun-subreaper", "cellrun-subreaper"},
    {"cellrun-bash", "cellrun-bash"},
    {"cellrun-tool", "cellrun-tool"},
    {"cellrun-node", "cellrun-node"},
    {"cellrun-python-launcher", "cellrun-python"},
    {"cellrun-guest", "cellrun-guest"},
    {"cellrun-sudo", "sudo"},
};

static const struct {
    const char *name;
    const char *name_in_layer;
} scripts[] = {
    {"bash", "bash"},
    {"javascript", "javascript"},
    {"python", "python"},
    {"python", "host-kernel"},
    {"gateway/image_kernel_main.py", "python/__main__.py"},
};

/* Being in the topmost layer, these hide any link that an image has in their place. */
static const char *const mount_points[] = {
    "dev",
    "proc",
    "sys/devices/system/cpu",
    "sys/fs/cgroup/memory",
    "tmp",
    "." IMAGE_ETC_PATH,
    "." IMAGE_FILES_PATH,
    "." IMAGE_RUN_PATH,
};

/*
 * In the image's Python, the kernel's module takes the image's libraries where there are any. A
 * cell's packages will share them, and may need newer versions than the host has.
 */
static const char search_path_in_image[] = "/usr/lib/x86_64-linux-gnu:/lib/x86_64-linux-gnu:/usr/"
                                           "lib/aarch64-linux-gnu:/lib/aarch64-linux-gnu:"
                                           "/usr/lib64:" IMAGE_CELLRUN_PATH "/lib";

static bool add_mount_points(struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(mount_points); i++)
        if (!files_make_directories(mount_points[i]))
            return error_errno(err, "cannot make %s", mount_points[i]);
    return true;
}

static bool add_scripts(struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        AUTO(freep) char *source = system_beside_executable(scripts[i].name);
        AUTO(freep) char *target = text_format(OWN "/%s", scripts[i].name_in_layer);
        if (!spawn_and_wait((char *[]){"cp", "-RL", source, target, NULL}, NULL, err))
            return false;
    }
    return true;
}

static bool add_programs(struct error *err)
{
    AUTO(list_free) struct list files = {0};
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        list_add(&files, system_beside_executable(programs[i].name));
    list_add(&files, system_beside_executable("python/" NATIVE_MODULE));
    AUTO(freep) char *loader = NULL;
    if (!libraries_copy(&files, OWN "/lib", &loader, err))
        return false;

    AUTO(freep) char *loader_path = text_format(IMAGE_CELLRUN_PATH "/lib/%s", loader);
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        AUTO(freep) char *target = text_format(OWN "/%s", programs[i].name_in_layer);
        if (!libraries_relink(files.items[i], target, IMAGE_CELLRUN_PATH "/lib", loader_path, err))
            return false;
    }
    const char *module = files.items[files.count - 1];
    return libraries_relink(module, OWN "/python/" NATIVE_MODULE, search_path_in_image, NULL,
                            err) &&
           libraries_relink(module, OWN "/host-kernel/" NATIVE_MODULE, IMAGE_CELLRUN_PATH "/lib",
                            NULL, err);
}

/* make_image_python.py describes its report, which is kept beside the layer's root. */
static bool add_host_python(const char *python, struct error *err)
{
    AUTO(freep) char *script = system_beside_executable("gateway/make_image_python.py");
    AUTO(buffer_free) struct buffer output = {0};
    json_auto_t *report = NULL;
    if (!spawn_and_wait((char *[]){(char *)python, "-E", script, IMAGE_CELLRUN_PATH, NULL}, &output,
                        err) ||
        !document_parse(buffer_span(&output), &report, err))
        return error_wrap(err, "%s must be Python 3.10 or later, with IPython", python);
    if (!files_write("../python.json", buffer_span(&output), 0600))
        return error_errno(err, "cannot write python.json");

    const json_t *binaries = json_object_get(report, "binaries");
    AUTO(list_free) struct list files = {0};
    for (size_t i = 0; i < json_array_size(binaries); i++)
        LIST_ADD(&files, plan_item(binaries, i));
    AUTO(freep) char *loader = NULL;
    if (!libraries_copy(&files, OWN "/host-lib", &loader, err))
        return false;
    AUTO(freep) char *loader_path = text_format(IMAGE_CELLRUN_PATH "/host-lib/%s", loader);
    AUTO(freep) char *target = text_format(OWN "/host%s", plan_item(binaries, 0));
    return libraries_relink(plan_item(binaries, 0), target, IMAGE_CELLRUN_PATH "/host-lib",
                            loader_path, err);
}

static bool set_permissions(struct id_map id_map, struct error *err)
{
    AUTO(freep) char *owner = text_format("%u:%u", id_map.first_uid, id_map.first_gid);
    if (id_map.kind == ID_MAP_OF_ROOT &&
        !spawn_and_wait((char *[]){"chown", "-R", owner, ".", NULL}, NULL, err))
        return false;
    if (!spawn_and_wait((char *[]){"chmod", "-R", "u+w,a+rX", ".", NULL}, NULL, err))
        return false;
    if (chmod(OWN "/sudo", S_ISUID | 0755) < 0 || chmod("tmp", S_ISVTX | 0777) < 0)
        return error_errno(err, "cannot set the modes of sudo and /tmp");
    return true;
}

/* The layer gets its name last, so a process that is killed here leaves no layer half made. */
static bool make_layer(const char *directory, const char *python, struct id_map id_map,
                       struct error *err)
{
    AUTO(freep) char *partial = text_format("%s.XXXXXX", directory);
    if (mkdtemp(partial) == NULL || chdir(partial) < 0 || mkdir("root", 0755) < 0 ||
        chdir("root") < 0)
        return error_errno(err, "cannot make %s", partial);
    if (!add_mount_points(err) || !add_scripts(err) || !add_programs(err) ||
        !add_host_python(python, err) || !set_permissions(id_map, err))
        return error_wrap(err, "cannot prepare cellrun's programs for images");
    if (rename(partial, directory) < 0)
        return error_errno(err, "cannot make %s", directory);
    return true;
}

bool program_layer_prepare(const char *directory, const char *python, struct id_map id_map,
                           json_t *mounts, struct error *err)
{
    AUTO(freep) char *lock_path = text_format("%s.lock", directory);
    AUTO(closep) int lock_fd = open(lock_path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (lock_fd < 0 || flock(lock_fd, LOCK_EX) < 0)
        return error_errno(err, "cannot lock %s", lock_path);
    if (access(directory, F_OK) < 0 && !make_layer(directory, python, id_map, err))
        return false;

    AUTO(freep) char *report_path = text_format("%s/python.json", directory);
    json_auto_t *report = NULL;
    if (!document_load(report_path, &report, err))
        return error_wrap(err, "%s", report_path);
    json_array_extend(mounts, json_object_get(report, "mounts"));
    return true;
}
