#include "server/workspace/inotify.h"

#include "protocol/emit.h"
#include "server/workspace/paths.h"
#include "server/workspace/tree.h"
#include "support/memory.h"
#include "support/system.h"

#include <linux/magic.h>
#include <sys/statfs.h>

/* The SDKs' event types, and the inotify bits that cause each. */
static const struct event_type {
    const char *name;
    uint32_t mask;
    bool has_entry; /* the file still exists after such an event, so it can be described */
} event_types[] = {
    {.name = "EVENT_TYPE_CREATE", .mask = IN_CREATE | IN_MOVED_TO, .has_entry = true},
    {.name = "EVENT_TYPE_WRITE", .mask = IN_MODIFY, .has_entry = true},
    {.name = "EVENT_TYPE_CHMOD", .mask = IN_ATTRIB, .has_entry = true},
    {.name = "EVENT_TYPE_REMOVE", .mask = IN_DELETE | IN_DELETE_SELF},
    {.name = "EVENT_TYPE_RENAME", .mask = IN_MOVED_FROM | IN_MOVE_SELF},
};

/* Returns the part of `path` that follows the root, or "." for the root itself. */
static const char *relative_path(const struct inotify_tree *tree, const char *path)
{
    const char *rest = path + strlen(tree->root);
    if (rest[0] == '\0')
        return ".";
    return rest[0] == '/' ? rest + 1 : rest;
}

/* Appends an event about `path` for each event type that the inotify bits in `mask` cause. */
static void add_events(struct inotify_tree *tree, const char *path, uint32_t mask)
{
    for (size_t i = 0; i < COUNT_OF(event_types); i++) {
        const struct event_type *type = &event_types[i];
        if ((mask & type->mask) == 0)
            continue;
        struct buffer json = {0};
        emit_begin_object(&json);
        emit_text_member(&json, "type", type->name);
        emit_text_member(&json, "name", relative_path(tree, path));
        struct stat info;
        if (tree->includes_entries && type->has_entry && lstat(path, &info) == 0) {
            emit_key(&json, "entry");
            entry_emit(&json, path, &info, &tree->name_cache);
        }
        emit_end_object(&json);
        list_add(&tree->events, buffer_text(&json));
    }
}

/* Keeping the map of directories up to date. */

/* Makes finish_batch look at the directory. */
static void note_change(struct inotify_tree *tree, const struct directory *directory)
{
    buffer_add(&tree->changed_wds, &directory->subscription.wd, sizeof(int));
}

/* Detaches the directory. Its watches end with the batch, unless it is attached again by then. */
static void detach(struct inotify_tree *tree, struct directory *directory)
{
    directory_detach(directory);
    note_change(tree, directory);
}

/*
 * Makes `directory` the child `name` of `parent`, in place of any other. Returns false if that
 * would make a cycle.
 *
 * If the name or the directory already has a place in the map, the map may be wrong elsewhere too:
 * a path has been looked up after further renames, or RENAME_EXCHANGE has swapped two directories.
 */
static bool attach(struct inotify_tree *tree, struct directory *directory, struct directory *parent,
                   const char *name)
{
    if (directory_is_within(parent, directory)) {
        tree->needs_full_scan = true;
        return false;
    }
    struct directory *replaced = directory_find_child(parent, name);
    if (replaced == directory)
        return true;
    if (replaced != NULL || directory->parent != NULL)
        tree->needs_full_scan = true;
    if (replaced != NULL)
        detach(tree, replaced);
    directory_attach(directory, parent, name);
    return true;
}

/* Watches `path`, which is in `parent`. Sets *child to NULL if the directory is skipped. */
static bool watch_child(struct inotify_tree *tree, struct directory *parent, const char *path,
                        struct directory **child, struct error *err)
{
    tree->is_settled = false;
    *child = NULL;

    /* The name may have become a symbolic link since its event, and inotify would follow that. */
    struct stat info;
    if (lstat(path, &info) == 0 && !S_ISDIR(info.st_mode))
        return true;
    if (!directory_map_watch(&tree->map, path, child, err))
        return false;
    if (*child != NULL && attach(tree, *child, parent, path_basename(path)))
        (*child)->generation = tree->generation;
    else
        *child = NULL;
    return true;
}

/* A scan watches all the directories below one directory. */
struct scan {
    struct inotify_tree *tree;
    struct directory *directory;

    /* Reports each file as created. inotify misses those made before their directory's watch. */
    bool reports_files;
};

static tree_visit scan_file;

static bool scan_directory(struct scan scan, const char *path, struct error *err)
{
    scan.tree->is_settled = false;
    scan.directory->needs_scan = false;
    return tree_walk(path, 1, scan_file, &scan, err);
}

static bool scan_file(void *arg, const char *path, const struct stat *info, struct error *err)
{
    const struct scan *scan = arg;
    if (scan->reports_files) {
        bool has_content = S_ISREG(info->st_mode) && info->st_size > 0;
        add_events(scan->tree, path, has_content ? IN_CREATE | IN_MODIFY : IN_CREATE);
    }
    if (!S_ISDIR(info->st_mode))
        return true;
    struct scan inner = *scan;
    if (!watch_child(scan->tree, scan->directory, path, &inner.directory, err))
        return false;
    return inner.directory == NULL || scan_directory(inner, path, err);
}

static bool handle_new_directory(struct inotify_tree *tree, struct directory *parent,
                                 const char *path, struct error *err)
{
    struct scan scan = {.tree = tree, .reports_files = true};
    if (!watch_child(tree, parent, path, &scan.directory, err))
        return false;
    return scan.directory == NULL || scan_directory(scan, path, err);
}

/* Watches `path`, if it is a directory, and has it scanned at the end of the batch. */
static bool watch_and_request_scan(struct inotify_tree *tree, struct directory *parent,
                                   const char *path, struct error *err)
{
    struct directory *child;
    if (!watch_child(tree, parent, path, &child, err))
        return false;
    if (child != NULL) {
        child->needs_scan = true;
        note_change(tree, child);
    }
    return true;
}

static bool handle_moved_from(struct inotify_tree *tree, struct directory *parent,
                              const struct inotify_event *event, const char *path,
                              struct error *err)
{
    struct directory *moved = directory_find_child(parent, event->name);
    tree->moved_wd = moved != NULL ? moved->subscription.wd : 0;
    tree->moved_cookie = event->cookie;
    if (moved != NULL)
        detach(tree, moved);
    if (tree->is_settled)
        return true;

    /* After a RENAME_EXCHANGE the name still exists, and no further event says so. */
    return watch_and_request_scan(tree, parent, path, err);
}

/*
 * A rename inside a settled tree only moves a node. Otherwise the directory needs a scan: it has
 * come from outside, or an earlier scan may have looked for it under the name that it had lost.
 */
static bool handle_moved_to(struct inotify_tree *tree, struct directory *parent,
                            const struct inotify_event *event, const char *path, struct error *err)
{
    struct directory *moved = NULL;
    if (event->cookie == tree->moved_cookie)
        moved = directory_map_find(&tree->map, tree->moved_wd);
    if (moved != NULL && attach(tree, moved, parent, event->name) && tree->is_settled)
        return true;
    return watch_and_request_scan(tree, parent, path, err);
}

/* Does the scans that a batch of events has asked for, each only once. */
static bool run_requested_scans(struct inotify_tree *tree, struct error *err)
{
    for (size_t offset = 0; offset < tree->changed_wds.size; offset += sizeof(int)) {
        const int *wd = (const void *)(tree->changed_wds.data + offset);
        struct scan scan = {.tree = tree, .directory = directory_map_find(&tree->map, *wd)};
        if (scan.directory == NULL || !scan.directory->needs_scan)
            continue;
        AUTO(freep) char *path = directory_map_path(&tree->map, scan.directory);
        if (path != NULL && !scan_directory(scan, path, err))
            return false;
    }
    if (!tree->needs_full_scan || tree->map.root == NULL)
        return true;
    if (path_exists(tree->root))
        tree->generation++;
    struct scan full_scan = {.tree = tree, .directory = tree->map.root};
    if (!scan_directory(full_scan, tree->root, err))
        return false;
    tree->needs_full_scan = false;
    return true;
}

/*
 * Scans, and then stops watching the directories that have left the tree. The directory `spared_wd`
 * stays for one more batch, which may bring the second event of its rename.
 */
static bool finish_batch(struct inotify_tree *tree, int spared_wd, struct error *err)
{
    if (!run_requested_scans(tree, err))
        return false;
    AUTO(buffer_free) struct buffer wds = tree->changed_wds;
    tree->changed_wds = (struct buffer){0};
    for (size_t offset = 0; offset < wds.size; offset += sizeof(int)) {
        const int *wd = (const void *)(wds.data + offset);
        struct directory *directory = directory_map_find(&tree->map, *wd);
        if (directory == NULL || directory->parent != NULL || directory == tree->map.root)
            continue;
        if (*wd == spared_wd)
            note_change(tree, directory);
        else
            directory_map_remove(&tree->map, directory);
    }
    return true;
}

void inotify_tree_settle(struct inotify_tree *tree)
{
    tree->is_settled = true;
    tree->settled_generation = tree->generation;
}

/* Starting. */

static bool is_on_network_mount(const char *path)
{
    struct statfs info = {0};
    statfs(path, &info);
    unsigned long type = (unsigned long)info.f_type;
    return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC ||
           type == FUSE_SUPER_MAGIC;
}

bool inotify_tree_start(struct inotify_tree *tree, struct error *err)
{
    if (!tree_check_directory(tree->root, "watch", err))
        return false;
    if (!tree->allows_network_mounts && is_on_network_mount(tree->root))
        return error_set(err, ERROR_INVALID,
                         "%s is on a network mount, where changes can go unseen; set "
                         "allowNetworkMounts to watch it even so",
                         tree->root);
    if (!inotify_queue_open(&tree->map.queue, err))
        return false;
    if (!directory_map_watch(&tree->map, tree->root, &tree->map.root, err))
        return false;
    if (!tree->is_recursive || tree->map.root == NULL)
        return true;
    return scan_directory((struct scan){.tree = tree, .directory = tree->map.root}, tree->root,
                          err);
}

/* Reading events. */

/* Returns true if the event is a change to an O_TMPFILE file, which Linux names "#INODE". */
static bool is_about_unnamed_file(const struct inotify_event *event, const char *path)
{
    if (!(event->mask & (IN_ATTRIB | IN_MODIFY)) || event->name[0] != '#')
        return false;
    const char *inode = event->name + 1;
    return inode[strspn(inode, "0123456789")] == '\0' && !path_exists(path);
}

/*
 * Returns the event's mask, or 0 if the event is an internal step of writing an atomic file
 * (atomic_file.h). Hiding those steps makes an upload look like a plain write.
 */
static uint32_t filter_atomic_file_event(struct inotify_tree *tree,
                                         const struct inotify_event *event, const char *path)
{
    enum temporary_name kind = atomic_file_classify_name(event->name);
    if (kind != TEMPORARY_NAME_NONE && (event->mask & IN_MOVED_FROM)) {
        tree->commit_cookie = event->cookie;
        tree->commit_kind = kind;
    }

    /* The rename that commits the file counts as a creation only if it replaced nothing. */
    if ((event->mask & IN_MOVED_TO) && event->cookie == tree->commit_cookie)
        return tree->commit_kind == TEMPORARY_NAME_NEW_FILE ? event->mask : 0;
    if (kind != TEMPORARY_NAME_NONE || is_about_unnamed_file(event, path))
        return 0;
    return event->mask;
}

/* Translates one inotify event, and updates the watches if a directory appeared or moved. */
static bool handle_event(struct inotify_tree *tree, const struct inotify_event *event,
                         struct error *err)
{
    struct directory *directory = directory_map_find(&tree->map, event->wd);
    if (directory == NULL)
        return true;

    /* A directory is gone if it was deleted or unmounted, or if a full scan did not find it. */
    bool was_missed =
        directory != tree->map.root && directory->generation < tree->settled_generation;
    if ((event->mask & IN_IGNORED) || was_missed) {
        directory_map_remove(&tree->map, directory);
        return true;
    }

    /*
     * An event without a name is about the watched directory itself. Only the root's is needed,
     * because the watch on any other directory's parent reports the same change.
     */
    if (event->len == 0) {
        if (directory == tree->map.root)
            add_events(tree, tree->root, event->mask);
        return true;
    }

    AUTO(freep) char *directory_path = directory_map_path(&tree->map, directory);
    if (directory_path == NULL) { /* the directory has left the tree */
        tree->is_settled = false; /* it may come back, with changes that the map lacks */
        return true;
    }
    AUTO(freep) char *path = system_absolute_path(event->name, directory_path);
    add_events(tree, path, filter_atomic_file_event(tree, event, path));
    if (!tree->is_recursive || !(event->mask & IN_ISDIR))
        return true;
    if (event->mask & IN_MOVED_FROM)
        return handle_moved_from(tree, directory, event, path, err);
    if (event->mask & IN_MOVED_TO)
        return handle_moved_to(tree, directory, event, path, err);
    if (event->mask & IN_CREATE)
        return handle_new_directory(tree, directory, path, err);
    return true;
}

bool inotify_tree_read(struct inotify_tree *tree, struct error *err)
{
    AUTO(buffer_free) struct buffer batch = {0};
    bool is_complete = inotify_queue_take(&tree->map.queue, &batch, err);
    int spared_wd = 0;
    for (size_t offset = 0; offset < batch.size;) {
        const struct inotify_event *event = (const void *)(batch.data + offset);
        if (!handle_event(tree, event, err))
            return false;
        spared_wd = (event->mask & IN_MOVED_FROM) ? tree->moved_wd : 0;
        offset += sizeof *event + event->len;
    }
    if (!is_complete)
        return false;
    return finish_batch(tree, spared_wd, err);
}

void inotify_tree_free(struct inotify_tree *tree)
{
    directory_map_free(&tree->map);
    free(tree->root);
    buffer_free(&tree->changed_wds);
    list_free(&tree->events);
}
