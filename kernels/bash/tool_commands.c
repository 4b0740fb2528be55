#include "kernels/bash/tool_commands.h"

#include "protocol/scan.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>

/* Returns the paths of the links, which the caller frees. */
static struct list list_links(const char *directory, struct span metadata)
{
    struct list paths = {0};
    struct scan_cursor cursor = scan_items(scan_member(metadata, "tools"));
    for (struct span tool; scan_next_item(&cursor, &tool);) {
        struct buffer path = {0};
        buffer_printf(&path, "%s/", directory);
        scan_decode(scan_member(tool, "name"), &path);
        list_add(&paths, buffer_text(&path));
    }
    return paths;
}

bool tool_commands_add(const char *directory, struct span metadata, struct error *err)
{
    AUTO(freep) char *path = system_absolute_path(TOOL_METADATA_FILE, directory);
    AUTO(closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || !system_write(fd, metadata))
        return error_errno(err, "cannot write %s", path);

    AUTO(freep) char *program = system_beside_executable("cellrun-tool");
    AUTO(list_free) struct list links = list_links(directory, metadata);
    for (size_t i = 0; i < links.count; i++)
        if (symlink(program, links.items[i]) < 0)
            return error_errno(err, "cannot make %s", links.items[i]);
    return true;
}

void tool_commands_remove(const char *directory, struct span metadata)
{
    AUTO(list_free) struct list paths = list_links(directory, metadata);
    list_add(&paths, system_absolute_path(TOOL_METADATA_FILE, directory));
    for (size_t i = 0; i < paths.count; i++)
        unlink(paths.items[i]);
}
