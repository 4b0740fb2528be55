#include "server/workspace/directory_map.h"

#include "support/memory.h"

#include <search.h>

static int compare_wds(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct directory *)a)->name, ((const struct directory *)b)->name);
}

/* Returns the directory in a node of a tsearch tree, or NULL if `node` is NULL. */
static struct directory *directory_in(const void *node)
{
    return node != NULL ? *(struct directory *const *)node : NULL;
}

struct directory *directory_map_find(const struct directory_map *map, int wd)
{
    return directory_in(tfind(&wd, &map->by_wd, compare_wds));
}

struct directory *directory_find_child(const struct directory *parent, const char *name)
{
    AUTO(freep) char *key = text_copy(name);
    return directory_in(tfind(&(struct directory){.name = key}, &parent->children, compare_names));
}

char *directory_map_path(const struct directory_map *map, const struct directory *directory)
{
    size_t size = 0;
    const struct directory *top = directory;
    for (; top->parent != NULL; top = top->parent)
        size += 1 + strlen(top->name);
    if (top != map->root)
        return NULL;

    const char *root = size > 0 && strcmp(top->name, "/") == 0 ? "" : top->name;
    char *path = memory_check(calloc(strlen(root) + size + 1, 1));
    char *end = stpcpy(path, root) + size;
    for (; directory != top; directory = directory->parent) {
        struct span name = span_of(directory->name);
        end -= 1 + name.size;
        end[0] = '/';
        memcpy(end + 1, name.data, name.size);
    }
    return path;
}

bool directory_map_watch(struct directory_map *map, const char *path, struct directory **directory,
                         struct error *err)
{
    AUTO(freep) struct directory *added = NEW(struct directory);
    *directory = NULL;
    if (!inotify_subscribe(&map->queue, path, &added->subscription, err))
        return false;
    if (added->subscription.wd < 0)
        return true;

    *directory = directory_in(memory_check(tsearch(added, &map->by_wd, compare_wds)));
    if (*directory != added) {
        inotify_unsubscribe(&added->subscription);
        return true;
    }
    added->name = text_copy(path);
    added = NULL; /* the map owns it */
    return true;
}

bool directory_is_within(const struct directory *directory, const struct directory *ancestor)
{
    while (directory != NULL && directory != ancestor)
        directory = directory->parent;
    return directory != NULL;
}

void directory_detach(struct directory *directory)
{
    if (directory->parent != NULL)
        tdelete(directory, &directory->parent->children, compare_names);
    directory->parent = NULL;
}

void directory_attach(struct directory *directory, struct directory *parent, const char *name)
{
    directory_detach(directory);
    free(directory->name);
    directory->name = text_copy(name);
    directory->parent = parent;
    memory_check(tsearch(directory, &parent->children, compare_names));
}

/* This does not recurse, because renames can make a tree of any depth. */
void directory_map_remove(struct directory_map *map, struct directory *directory)
{
    if (directory == map->root)
        map->root = NULL;
    directory_detach(directory);
    while (directory != NULL) {
        if (directory->children != NULL) {
            directory = directory_in(directory->children);
            continue;
        }
        struct directory *parent = directory->parent;
        directory_detach(directory);
        tdelete(directory, &map->by_wd, compare_wds);
        inotify_unsubscribe(&directory->subscription);
        free(directory->name);
        free(directory);
        directory = parent;
    }
}

void directory_map_clear(struct directory_map *map)
{
    while (map->by_wd != NULL)
        directory_map_remove(map, directory_in(map->by_wd));
}

void directory_map_free(struct directory_map *map)
{
    directory_map_clear(map);
    inotify_queue_close(&map->queue);
}
