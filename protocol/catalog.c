#include "protocol/catalog.h"

#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>
#include <string.h>

char *catalog_user_directory(void)
{
    static const struct {
        const char *variable;
        const char *subdirectory;
    } locations[] = {
        {"JUPYTER_DATA_DIR", "kernels"},
        {"XDG_DATA_HOME", "jupyter/kernels"},
        {"HOME", ".local/share/jupyter/kernels"},
    };

    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        const char *base = system_variable(locations[i].variable, NULL);
        if (base != NULL)
            return text_format("%s/%s", base, locations[i].subdirectory);
    }
    return NULL;
}

char *catalog_prefix_directory(const char *prefix)
{
    return text_format("%s/share/jupyter/kernels", prefix);
}

/* Returns the directories that may contain kernelspecs, in order of precedence. */
static struct list search_path(const char *prefix)
{
    struct list path = {0};
    AUTO(freep) char *jupyter_path = text_copy(system_variable("JUPYTER_PATH", ""));
    char *rest = jupyter_path;
    while (rest != NULL) {
        const char *entry = strsep(&rest, ":");
        if (entry[0] != '\0')
            list_add(&path, text_format("%s/kernels", entry));
    }

    char *user = catalog_user_directory();
    if (user != NULL)
        list_add(&path, user);
    list_add(&path, catalog_prefix_directory(prefix));
    list_add(&path, catalog_prefix_directory("/usr/local"));
    list_add(&path, catalog_prefix_directory("/usr"));
    return path;
}

/* Adds the kernelspecs in the directory `path`, except those whose names are listed already. */
static void add_directory(struct list *catalog, const char *path)
{
    /* Kernels start in other directories, so the paths must be absolute. */
    AUTO(freep) char *parent = realpath(path, NULL);
    AUTO(freep) struct dirent **entries = NULL;
    int count = parent != NULL ? scandir(parent, &entries, NULL, alphasort) : 0;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        AUTO(freep) char *file = text_format("%s/%s/kernel.json", parent, name);
        if (name[0] != '.' && access(file, F_OK) == 0 && catalog_find(catalog, name) == NULL)
            list_add(catalog, text_format("%s/%s", parent, name));
        free(entries[i]);
    }
}

struct list catalog_list(const char *prefix)
{
    AUTO(list_free) struct list path = search_path(prefix);
    struct list catalog = {0};
    for (size_t i = 0; i < path.count; i++)
        add_directory(&catalog, path.items[i]);
    return catalog;
}

const char *catalog_find(const struct list *catalog, const char *name)
{
    for (size_t i = 0; i < catalog->count; i++)
        if (strcasecmp(basename(catalog->items[i]), name) == 0)
            return catalog->items[i];
    return NULL;
}
