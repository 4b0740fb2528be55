#include "gateway/container/plan_reader.h"

#include "support/system.h"

static bool unpack_bubblewrap(json_t *object, struct plan *plan, json_error_t *why)
{
    return json_unpack_ex(object, why, 0, "{so s?s si}", "command", &plan->bubblewrap.command,
                          "account", &plan->bubblewrap.account, "user_namespace",
                          &plan->bubblewrap.user_namespace_fd) == 0;
}

static bool unpack_image(json_t *object, struct plan *plan, json_error_t *why)
{
    /* clang-format off */
    return json_unpack_ex(object, why, 0, "{ss so ss ss ss sb si so so s?o s?s s?s s?b s?b}",
                          "layers_directory", &plan->image.layers_directory,
                          "layers", &plan->image.layers,
                          "programs", &plan->image.programs,
                          "python", &plan->image.python,
                          "runtime", &plan->image.runtime,
                          "is_gvisor", &plan->image.is_gvisor,
                          "shm_mb", &plan->image.shm_mb,
                          "mounts", &plan->image.mounts,
                          "hidden_paths", &plan->image.hidden_paths,
                          "guest", &plan->image.guest,
                          "saved_files", &plan->image.saved_files,
                          "boot_id", &plan->image.boot_id,
                          "makes_layer", &plan->image.makes_layer,
                          "merges_layers", &plan->image.merges_layers) == 0;
    /* clang-format on */
}

static bool unpack(json_t *document, struct plan *plan, json_error_t *why)
{
    if (json_unpack_ex(document, why, 0, "{s?s ss s?i s?b s?o}", "directory", &plan->directory,
                       "mount_point", &plan->mount_point, "disk_mb", &plan->disk_mb,
                       "has_loop_device", &plan->has_loop_device, "volumes", &plan->volumes) < 0)
        return false;
    json_t *image = json_object_get(document, "image");
    if (image != NULL)
        return unpack_image(image, plan, why);
    return unpack_bubblewrap(json_object_get(document, "bubblewrap"), plan, why);
}

bool plan_read(int fd, struct plan *plan, struct error *err)
{
    *plan = (struct plan){.fd_count = fd};
    AUTO(buffer_free) struct buffer text = {0};
    if (!system_read(fd, SIZE_MAX, &text))
        return error_errno(err, "cannot read the sandbox's plan");
    close(fd);
    json_error_t why;
    json_t *document = json_loads(buffer_text(&text), 0, &why);
    if (document == NULL || !unpack(document, plan, &why))
        return error_set(err, ERROR_MALFORMED, "the sandbox's plan: %s", why.text);
    return true;
}
