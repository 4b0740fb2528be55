#include "server/workspace/inotify.h"

#include "protocol/emit.h"
#include "server/workspace/paths.h"
#include "server/workspace/tree.h"
#include "support/memory.h"
#include "support/system.h"

#include <limits.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>

#define WATCH_MASK                                                                                 \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF |     \
     IN_EXCL_UNLINK | IN_ONLYDIR)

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

/* Watches one directory. A directory that has vanished or cannot be read is silently skipped. */
static bool add_watch(struct inotify_tree *tree, const char *path, struct error *err)
{
    int wd = inotify_add_watch(tree->fd, path, WATCH_MASK);
    if (wd < 0) {
        if (errno == ENOSPC)
            return error_set(err, ERROR_LIMIT,
                             "too many directories are watched; see fs.inotify.max_user_watches");
        if (errno == ENOENT || errno == ENOTDIR || errno == EACCES)
            return true;
        return path_error(err, "watch", path);
    }
    while (tree->directories.count <= (size_t)wd)
        list_add(&tree->directories, text_copy(""));
    free(tree->directories.items[wd]);
    tree->directories.items[wd] = text_copy(path);
    return true;
}

static bool watch_if_directory(void *tree, const char *path, const struct stat *info,
                               struct error *err)
{
    if (!S_ISDIR(info->st_mode))
        return true;
    return add_watch(tree, path, err);
}

/*
 * Reports a file that was found inside a new directory as created, and watches it if it is a
 * directory too. inotify has no events for files that were made before their directory's watch.
 */
static bool report_and_watch(void *tree, const char *path, const struct stat *info,
                             struct error *err)
{
    uint32_t mask = IN_CREATE;
    if (S_ISREG(info->st_mode) && info->st_size > 0)
        mask |= IN_MODIFY;
    add_events(tree, path, mask);
    return watch_if_directory(tree, path, info, err);
}

/* Watches the directory `path`. If the tree is recursive, calls `visit` for all that is below. */
static bool watch_subtree(struct inotify_tree *tree, const char *path, tree_visit *visit,
                          struct error *err)
{
    if (!add_watch(tree, path, err))
        return false;
    if (!tree->is_recursive)
        return true;
    return tree_walk(path, LONG_MAX, visit, tree, err);
}

/*
 * Marks the watches at and below `path` as unused, after that directory was renamed. If it is still
 * inside the tree, the IN_MOVED_TO event that follows gives the watches their new paths. Otherwise
 * each watch is removed at its next event.
 */
static void forget_subtree(struct inotify_tree *tree, const char *path)
{
    for (size_t i = 0; i < tree->directories.count; i++) {
        char *directory = tree->directories.items[i];
        if (system_is_within(directory, path))
            directory[0] = '\0';
    }
}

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
    tree->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (tree->fd < 0)
        return error_set(err, ERROR_LIMIT,
                         "there are too many watchers; stop some, or see "
                         "fs.inotify.max_user_instances");
    return watch_subtree(tree, tree->root, watch_if_directory, err);
}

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
    if (event->mask & IN_Q_OVERFLOW)
        return error_set(err, ERROR_LIMIT,
                         "events came too fast, and some were lost; see "
                         "fs.inotify.max_queued_events");
    const char *directory = tree->directories.items[event->wd];
    if (directory[0] == '\0') { /* the directory has left the tree */
        inotify_rm_watch(tree->fd, event->wd);
        return true;
    }

    /*
     * An event without a name is about the watched directory itself. Only the root's is needed,
     * because the watch on any other directory's parent reports the same change.
     */
    if (event->len == 0) {
        if (strcmp(directory, tree->root) == 0)
            add_events(tree, directory, event->mask);
        return true;
    }

    AUTO(freep) char *path = system_absolute_path(event->name, directory);
    add_events(tree, path, filter_atomic_file_event(tree, event, path));
    if (!tree->is_recursive || !(event->mask & IN_ISDIR))
        return true;
    if (event->mask & IN_MOVED_FROM)
        forget_subtree(tree, path);
    if (event->mask & IN_MOVED_TO)
        return watch_subtree(tree, path, watch_if_directory, err);
    if (event->mask & IN_CREATE)
        return watch_subtree(tree, path, report_and_watch, err);
    return true;
}

bool inotify_tree_read(struct inotify_tree *tree, struct error *err)
{
    int queued_size = 0;
    ioctl(tree->fd, FIONREAD, &queued_size);
    if (queued_size == 0)
        return true;
    AUTO(freep) char *batch = memory_check(malloc((size_t)queued_size));
    ssize_t size = read(tree->fd, batch, (size_t)queued_size);
    for (ssize_t offset = 0; offset < size;) {
        const struct inotify_event *event = (const void *)(batch + offset);
        if (!handle_event(tree, event, err))
            return false;
        offset += (ssize_t)(sizeof *event + event->len);
    }
    return true;
}

void inotify_tree_free(struct inotify_tree *tree)
{
    closep(&tree->fd);
    free(tree->root);
    list_free(&tree->directories);
    list_free(&tree->events);
}
