#include "gateway/templates/hidden_paths.h"

#include "support/memory.h"
#include "support/system.h"

/* Returns where a mount of `source` at `target` shows `path`, or NULL. The caller frees it. */
static char *path_through_mount(const char *path, const char *source, const char *target)
{
    AUTO(freep) char *real_source = realpath(source, NULL);
    if (real_source == NULL || !system_is_within(path, real_source))
        return NULL;
    return text_format("%s%s", target, path + strlen(real_source));
}

void hidden_paths_add(struct sandbox_template *template, const char *path)
{
    AUTO(freep) char *real_path = path != NULL ? realpath(path, NULL) : NULL;
    if (real_path == NULL)
        return;
    struct list *options = &template->bwrap_options;
    const size_t count = options->count;
    for (size_t i = 0; i + 2 < count; i++) {
        if (strcmp(options->items[i], "--ro-bind") != 0)
            continue;
        AUTO(freep)
        char *shown = path_through_mount(real_path, options->items[i + 1], options->items[i + 2]);
        if (shown != NULL && system_can_enter(real_path))
            LIST_ADD(options, "--tmpfs", shown, "--remount-ro", shown);
        else if (shown != NULL)
            LIST_ADD(options, "--ro-bind", "/dev/null", shown);
    }
}
