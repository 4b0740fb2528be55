#include "gateway/templates/planner.h"

#include "gateway/isolation/paths.h"
#include "gateway/isolation/plan.h"
#include "gateway/isolation/prerequisites.h"
#include "gateway/templates/image_template.h"
#include "protocol/document.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <sodium.h>
#include <sys/stat.h>

/* Preparing. */

bool planner_open_store(struct planner *planner, struct error *err)
{
    if (planner->store != NULL)
        return true;
    free(planner->mount_point);
    planner->mount_point = text_format("%s/container", planner->host->directory);
    if (mkdir(planner->mount_point, 0755) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make %s", planner->mount_point);
    return store_open(planner->state_dir, &planner->store, err);
}

bool planner_check_disks(struct planner *planner, struct error *err)
{
    if (planner->has_checked_disks)
        return true;
    if (!planner_open_store(planner, err))
        return false;
    planner->has_checked_disks = true;
    planner->has_loop_devices = prerequisites_have_loop_devices();
    if (!planner->has_loop_devices)
        log_line("warning: without %s, disk limits are polled: a sandbox that passes its limit is "
                 "killed, "
                 "where it would get \"No space left on device\"",
                 geteuid() == 0 ? "loop devices and mkfs.ext4" : "root");
    return true;
}

bool planner_uses_gvisor(const struct planner *planner)
{
    return strstr(basename(planner->runtime), "runsc") != NULL;
}

static void log_what_images_lack(const struct planner *planner)
{
    enum id_map_kind kind = planner->store->id_map.kind;
    if (kind != ID_MAP_OF_ROOT)
        log_line("warning: without root, a sandbox cannot rename a directory of its image. `mv` "
                 "copies it "
                 "instead, but `git mv` fails");
    if (kind == ID_MAP_SINGLE)
        log_line("warning: this account has only one user id, so everything in an image sandbox "
                 "runs as its "
                 "root, and packages that need other users cannot be installed. For more ids, add "
                 "65536 to "
                 "/etc/subuid and /etc/subgid, and run `apt-get install uidmap`");
    if (planner_uses_gvisor(planner))
        log_line("warning: sudo does not work under gVisor; pass user=\"root\" to the SDK's calls "
                 "instead");
}

bool planner_check_images(struct planner *planner, struct error *err)
{
    if (planner->runtime_path != NULL)
        return true;
    AUTO(freep) char *runtime = prerequisites_find_program(planner->runtime);
    AUTO(freep) char *patchelf = system_find_program("patchelf");
    if (runtime == NULL || patchelf == NULL)
        return error_set(
            err, ERROR_UNSUPPORTED,
            "images need %s and patchelf on the gateway's host; run `apt-get install %s patchelf`",
            planner->runtime, basename(planner->runtime));
    if (!planner_check_disks(planner, err))
        return false;
    planner->runtime_path = memory_check(realpath(runtime, NULL));
    log_what_images_lack(planner);
    return true;
}

void planner_free(struct planner *planner)
{
    store_closep(&planner->store);
    free(planner->mount_point);
    free(planner->runtime_path);
}

/* Plans. A text that is not UTF-8 is let in here, and container_start refuses it. */

static json_t *make_array(const struct list *texts)
{
    json_t *array = json_array();
    for (size_t i = 0; texts != NULL && i < texts->count; i++)
        json_array_append_new(array, json_string_nocheck(texts->items[i]));
    return array;
}

/* Does nothing if `text` is NULL. */
static void set_text(json_t *object, const char *name, const char *text)
{
    if (text != NULL)
        json_object_set_new(object, name, json_string_nocheck(text));
}

json_t *planner_plan_disk(struct planner *planner, int disk_mb)
{
    AUTO(freep) char *directory = store_scratch_path(planner->store);
    json_t *plan =
        json_pack("{si sb}", "disk_mb", disk_mb, "has_loop_device", planner->has_loop_devices);
    set_text(plan, "directory", directory);
    set_text(plan, "mount_point", planner->mount_point);
    return plan;
}

char *planner_plan_volume(struct planner *planner, json_t **plan, const char *root)
{
    if (planner->store->id_map.kind != ID_MAP_OF_ROOT)
        return text_copy(root);
    if (*plan == NULL)
        *plan = json_object();
    if (json_object_get(*plan, "volumes") == NULL)
        json_object_set_new(*plan, "volumes", json_array());
    set_text(*plan, "mount_point", planner->mount_point);
    json_t *volumes = json_object_get(*plan, "volumes");
    json_array_append_new(volumes, json_string_nocheck(root));
    return text_format(PLAN_VOLUME_FORMAT, planner->mount_point, json_array_size(volumes) - 1);
}

void planner_add_image_volume(json_t *plan, const char *root, const char *target)
{
    json_array_append_new(json_object_get(json_object_get(plan, "image"), "mounts"),
                          json_pack("[osb]", json_string_nocheck(root), target, true));
}

static void add_mount(json_t *mounts, const char *source, const char *target)
{
    json_array_append_new(
        mounts, json_pack("[oo]", json_string_nocheck(source), json_string_nocheck(target)));
}

static json_t *make_mounts(const struct planner *planner, const struct sandbox_template *template,
                           const char *files)
{
    static const char processors[] = "/sys/devices/system/cpu";
    json_t *mounts = json_array();
    add_mount(mounts, template->etc_directory, IMAGE_ETC_PATH);
    if (files != NULL)
        add_mount(mounts, files, IMAGE_FILES_PATH);
    if (!planner_uses_gvisor(planner) && system_can_enter(processors))
        add_mount(mounts, processors, processors);
    for (size_t i = 0; i < template->folders.count; i++)
        add_mount(mounts, template->folders.items[i], template->folders.items[i]);
    return mounts;
}

static json_t *make_guest_plan(const struct planner *planner,
                               const struct sandbox_template *template, struct image_task task)
{
    json_t *config = task.config != NULL ? task.config : template->config;
    json_auto_t *environment = image_template_environment(template, config);
    AUTO(list_free) struct list variables = {0};
    document_list_variables(environment, &variables);
    list_add(&variables, text_format("E2B_SANDBOX_ID=%s", task.sandbox_id));
    return json_pack("{ss* so so sO sb sb}", "action", task.action, "args", make_array(task.args),
                     "variables", make_array(&variables), "config", config, "is_restored",
                     task.layer != NULL, "listens", planner_uses_gvisor(planner));
}

/* Each of the host's Pythons has its own layer of programs. The caller frees the path. */
static char *make_programs_path(const struct planner *planner, const char *python)
{
    unsigned char hash[crypto_generichash_BYTES_MIN];
    char digits[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)python, strlen(python), NULL, 0);
    return text_format("%s/programs-%s", planner->store->scratch_directory,
                       sodium_bin2hex(digits, sizeof digits, hash, sizeof hash));
}

json_t *planner_plan_image(struct planner *planner, const struct sandbox_template *template,
                           struct image_task task)
{
    const struct layer *layer = task.layer != NULL ? task.layer : &template->layer;
    /* clang-format off */
    json_t *image = json_pack("{so so so so si sb sb sb}",
                              "layers", make_array(&layer->stack),
                              "mounts", make_mounts(planner, template, task.files),
                              "hidden_paths", make_array(&template->hidden_files),
                              "guest", make_guest_plan(planner, template, task),
                              "shm_mb", task.shm_mb,
                              "is_gvisor", planner_uses_gvisor(planner),
                              "makes_layer", task.makes_layer,
                              "merges_layers", task.action == NULL);
    /* clang-format on */
    AUTO(freep) char *programs = make_programs_path(planner, template->python);
    set_text(image, "layers_directory", planner->store->layers_directory);
    set_text(image, "programs", programs);
    set_text(image, "python", template->python);
    set_text(image, "runtime", planner->runtime_path);
    set_text(image, "saved_files", task.saved_files);
    set_text(image, "boot_id", task.boot_id);

    json_t *plan = planner_plan_disk(planner, template->disk_mb);
    json_object_set_new(plan, "image", image);
    if (task.makes_layer) /* a layer must be a directory of the store's own file system */
        json_object_set_new(plan, "has_loop_device", json_false());
    return plan;
}

const char *planner_directory_of(const json_t *plan)
{
    return json_string_value(json_object_get(plan, "directory"));
}

void planner_discard(struct planner *planner, json_t *plan)
{
    const char *directory = planner_directory_of(plan);
    if (directory != NULL && rmdir(directory) < 0)
        store_discard(planner->store, directory);
    json_decref(plan);
}
