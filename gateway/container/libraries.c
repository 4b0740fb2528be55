#include "gateway/container/libraries.h"

#include "common/process/spawn.h"
#include "support/files.h"
#include "support/memory.h"

#include <libgen.h>
#include <sys/stat.h>

/* Libraries beside libc that are loaded later: by libc itself, or by the modules of wheels. */
static const char *const companions[] = {
    "libnss_files.so.2", "libnss_dns.so.2", "libresolv.so.2", "libm.so.6",
    "libpthread.so.0",   "libdl.so.2",      "librt.so.1",     "libutil.so.1",
    "libgcc_s.so.1",     "libstdc++.so.6",  "libz.so.1",
};

/* Does nothing if there is no such library, or if `directory` has one of that name. */
static bool copy_library(const char *path, const char *directory, const char *name,
                         struct error *err)
{
    AUTO(freep) char *target = text_format("%s/%s", directory, name);
    if (access(path, F_OK) < 0 || access(target, F_OK) == 0)
        return true;
    if (!files_copy_entry(path, target, S_IFREG | 0755))
        return error_errno(err, "cannot copy %s", path);
    return true;
}

static bool copy_companions(const char *libc_path, const char *directory, struct error *err)
{
    AUTO(freep) char *copy = text_copy(libc_path);
    const char *libc_directory = dirname(copy);
    for (size_t i = 0; i < COUNT_OF(companions); i++) {
        AUTO(freep) char *path = text_format("%s/%s", libc_directory, companions[i]);
        if (!copy_library(path, directory, companions[i], err))
            return false;
    }
    return true;
}

/*
 * ldd prints "\tNAME => PATH (0xADDRESS)" for a library, and "\tPATH (0xADDRESS)" for the loader.
 */
static bool parse_line(char *line, const char **name, const char **path)
{
    char *address = strstr(line, " (0x");
    if (line[0] != '\t' || address == NULL)
        return false;
    *address = '\0';
    char *arrow = strstr(line, " => ");
    *path = arrow != NULL ? arrow + strlen(" => ") : line + 1;
    if (arrow != NULL)
        *arrow = '\0';
    *name = strrchr(line, '/') != NULL ? strrchr(line, '/') + 1 : line + 1;
    return (*path)[0] == '/';
}

bool libraries_copy(const struct list *files, const char *directory, char **loader,
                    struct error *err)
{
    AUTO(list_free) struct list argv = {0};
    LIST_ADD(&argv, "ldd", "--");
    list_add_all(&argv, files);
    AUTO(buffer_free) struct buffer output = {0};
    if (!spawn_and_wait(argv.items, &output, err))
        return false;
    if (!files_make_directories(directory))
        return error_errno(err, "cannot make %s", directory);

    const char *libc_path = NULL;
    for (char *rest = buffer_text(&output), *line; (line = strsep(&rest, "\n")) != NULL;) {
        const char *name;
        const char *path;
        if (!parse_line(line, &name, &path))
            continue;
        if (!copy_library(path, directory, name, err))
            return false;
        if (text_starts_with(name, "ld-linux"))
            text_replace(loader, name);
        if (strcmp(name, "libc.so.6") == 0)
            libc_path = path;
    }
    if (*loader == NULL || libc_path == NULL)
        return error_set(err, ERROR_UNSUPPORTED, "image sandboxes need %s to be linked with glibc",
                         files->items[0]);
    return copy_companions(libc_path, directory, err);
}

/* The path goes in DT_RPATH, which also holds for the libraries' own needs, unlike DT_RUNPATH. */
bool libraries_relink(const char *source, const char *target, const char *search_path,
                      const char *loader_path, struct error *err)
{
    AUTO(list_free) struct list argv = {0};
    LIST_ADD(&argv, "patchelf", "--force-rpath", "--set-rpath", search_path, "--output", target,
             source);
    if (!spawn_and_wait(argv.items, NULL, err))
        return false;
    if (chmod(target, 0755) < 0)
        return error_errno(err, "cannot make %s executable", target);
    char *set_loader[] = {"patchelf", "--set-interpreter", (char *)loader_path, (char *)target,
                          NULL};
    return loader_path == NULL || spawn_and_wait(set_loader, NULL, err);
}
