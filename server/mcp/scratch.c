#include "server/mcp/scratch.h"

#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

/* The user's code can change the directory, so we touch it only with that user's rights. */
static bool act_as_user(const struct scratch *scratch, struct error *err)
{
    return !account_is_other(scratch->account) || account_switch_thread(scratch->account, err);
}

static void act_as_self(const struct scratch *scratch)
{
    if (account_is_other(scratch->account))
        account_restore_thread();
}

static bool make_directory(struct scratch *scratch, struct error *err)
{
    if (scratch->directory != NULL && system_can_enter(scratch->directory))
        return true;
    AUTO(freep) char *parent = realpath(system_temporary_directory(), NULL);
    AUTO(freep) char *path = parent != NULL ? text_format("%s/cellrun-mcp.XXXXXX", parent) : NULL;
    if (path == NULL || mkdtemp(path) == NULL)
        return error_errno(err, "Cannot make a directory in %s (TMPDIR)",
                           system_temporary_directory());
    text_replace(&scratch->directory, path);
    return true;
}

bool scratch_path(struct scratch *scratch, const char *name, char **path, struct error *err)
{
    bool exists = act_as_user(scratch, err) && make_directory(scratch, err);
    act_as_self(scratch);
    if (exists)
        *path = text_format("%s/%s", scratch->directory, name);
    return exists;
}

static int create_output(struct scratch *scratch, struct list *paths, size_t max_count,
                         const char *extension, char **path)
{
    struct error ignored;
    AUTO(freep) char *name = text_format("output-%d.%s", ++scratch->output_count, extension);
    int fd = -1;
    if (scratch_path(scratch, name, path, &ignored) && act_as_user(scratch, &ignored)) {
        fd = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        LIST_ADD(paths, *path);
        if (paths->count > max_count) {
            unlink(paths->items[0]);
            list_remove(paths, paths->items[0]);
        }
    }
    act_as_self(scratch);
    return fd;
}

int scratch_create_text(struct scratch *scratch, char **path)
{
    return create_output(scratch, &scratch->text_paths, SCRATCH_MAX_TEXT_FILES, "txt", path);
}

int scratch_create_image(struct scratch *scratch, const char *extension, char **path)
{
    return create_output(scratch, &scratch->image_paths, SCRATCH_MAX_IMAGE_FILES, extension, path);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *position)
{
    remove(path);
    return 0;
}

void scratch_free(struct scratch *scratch)
{
    struct error ignored;
    if (scratch->directory != NULL && act_as_user(scratch, &ignored))
        nftw(scratch->directory, remove_entry, 1, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    act_as_self(scratch);
    list_free(&scratch->text_paths);
    list_free(&scratch->image_paths);
    free(scratch->directory);
}
