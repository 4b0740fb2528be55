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

#define WANTED                                                                                     \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF |     \
     IN_EXCL_UNLINK | IN_ONLYDIR)

static const struct {
    const char *type;
    uint32_t mask;
    bool has_entry;
} types[] = {
    {"CREATE", IN_CREATE | IN_MOVED_TO, true},
    {"WRITE", IN_MODIFY, true},
    {"CHMOD", IN_ATTRIB, true},
    {"REMOVE", IN_DELETE | IN_DELETE_SELF, false},
    {"RENAME", IN_MOVED_FROM | IN_MOVE_SELF, false},
};

static void report(struct lookout *lookout, const char *path, uint32_t mask)
{
    const char *name = path + strlen(lookout->root);
    name = name[0] == '\0' ? "." : name + (name[0] == '/');
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if ((mask & types[i].mask) == 0)
            continue;
        struct buffer json = {0};
        buffer_printf(&json, "{\"type\":\"EVENT_TYPE_%s\"", types[i].type);
        emit_text_member(&json, "name", name);
        struct stat info;
        if (lookout->includes_entries && types[i].has_entry && lstat(path, &info) == 0) {
            buffer_add_text(&json, ",\"entry\":");
            entry_render(&json, path, &info, &lookout->names);
        }
        buffer_add_text(&json, "}");
        list_add(&lookout->events, buffer_text(&json));
    }
}

static bool watch(struct lookout *lookout, const char *path, struct error *err)
{
    int descriptor = inotify_add_watch(lookout->fd, path, WANTED);
    if (descriptor < 0 && errno == ENOSPC)
        return error_set(err, ERROR_LIMIT,
                         "too many directories are watched; see fs.inotify.max_user_watches");
    if (descriptor < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES ||
               path_failure(err, "watch", path);
    while (lookout->places.count <= (size_t)descriptor)
        list_add(&lookout->places, text_copy(""));
    free(lookout->places.items[descriptor]);
    lookout->places.items[descriptor] = text_copy(path);
    return true;
}

static bool watch_if_directory(void *lookout, const char *path, const struct stat *info,
                               struct error *err)
{
    return !S_ISDIR(info->st_mode) || watch(lookout, path, err);
}

/* A new directory may have been filled before its watch began. */
static bool report_and_watch(void *lookout, const char *path, const struct stat *info,
                             struct error *err)
{
    report(lookout, path,
           IN_CREATE | (S_ISREG(info->st_mode) && info->st_size > 0 ? IN_MODIFY : 0));
    return watch_if_directory(lookout, path, info, err);
}

static bool watch_tree(struct lookout *lookout, const char *path, tree_visit *visit,
                       struct error *err)
{
    return watch(lookout, path, err) &&
           (!lookout->is_recursive || tree_walk(path, LONG_MAX, visit, lookout, err));
}

/* If it has moved within the tree, its watches get their new paths from the next event. */
static void forget_tree(struct lookout *lookout, const char *path)
{
    for (size_t i = 0; i < lookout->places.count; i++) {
        char *place = lookout->places.items[i];
        if (system_is_within(place, path))
            place[0] = '\0';
    }
}

static bool is_on_network(const char *path)
{
    struct statfs system = {0};
    statfs(path, &system);
    unsigned long type = (unsigned long)system.f_type;
    return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC ||
           type == FUSE_SUPER_MAGIC;
}

bool lookout_start(struct lookout *lookout, struct error *err)
{
    if (!tree_check_directory(lookout->root, "watch", err))
        return false;
    if (!lookout->allows_network && is_on_network(lookout->root))
        return error_set(err, ERROR_INVALID,
                         "%s is on a network mount, where changes can go unseen; set "
                         "allowNetworkMounts to watch it even so",
                         lookout->root);
    lookout->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (lookout->fd < 0)
        return error_set(err, ERROR_LIMIT,
                         "there are too many watchers; stop some, or see "
                         "fs.inotify.max_user_instances");
    return watch_tree(lookout, lookout->root, watch_if_directory, err);
}

/* An upload must look like a plain write. Returns what is left of the event's mask. */
static uint32_t hide_drafts(struct lookout *lookout, const struct inotify_event *event,
                            const char *path)
{
    enum draft_name kind = draft_name_kind(event->name);
    if (kind != DRAFT_NONE && (event->mask & IN_MOVED_FROM)) {
        lookout->draft_cookie = event->cookie;
        lookout->moved_draft = kind;
    }
    if ((event->mask & IN_MOVED_TO) && event->cookie == lookout->draft_cookie)
        return lookout->moved_draft == DRAFT_OF_NEW_FILE ? event->mask : 0;

    /* Linux calls a file without a name #INODE. */
    bool is_nameless = (event->mask & (IN_ATTRIB | IN_MODIFY)) && event->name[0] == '#' &&
                       event->name[1 + strspn(event->name + 1, "0123456789")] == '\0' &&
                       !path_exists(path);
    return kind != DRAFT_NONE || is_nameless ? 0 : event->mask;
}

static bool translate(struct lookout *lookout, const struct inotify_event *event, struct error *err)
{
    if (event->mask & IN_Q_OVERFLOW)
        return error_set(err, ERROR_LIMIT,
                         "events came too fast, and some were lost; see "
                         "fs.inotify.max_queued_events");
    const char *place = lookout->places.items[event->wd];
    if (place[0] == '\0') {
        inotify_rm_watch(lookout->fd, event->wd);
        return true;
    }
    if (event->len == 0) { /* any other directory's parent says the same */
        if (strcmp(place, lookout->root) == 0)
            report(lookout, place, event->mask);
        return true;
    }

    AUTO(freep) char *path = system_absolute_path(event->name, place);
    report(lookout, path, hide_drafts(lookout, event, path));
    if (!lookout->is_recursive || !(event->mask & IN_ISDIR))
        return true;
    if (event->mask & IN_MOVED_FROM)
        forget_tree(lookout, path);
    if (event->mask & IN_MOVED_TO)
        return watch_tree(lookout, path, watch_if_directory, err);
    return !(event->mask & IN_CREATE) || watch_tree(lookout, path, report_and_watch, err);
}

bool lookout_collect(struct lookout *lookout, struct error *err)
{
    int waiting = 0;
    ioctl(lookout->fd, FIONREAD, &waiting);
    if (waiting == 0)
        return true;
    AUTO(freep) char *batch = memory_check(malloc((size_t)waiting));
    ssize_t size = read(lookout->fd, batch, (size_t)waiting);
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(batch + at);
        if (!translate(lookout, event, err))
            return false;
        at += (ssize_t)(sizeof *event + event->len);
    }
    return true;
}

void lookout_free(struct lookout *lookout)
{
    closep(&lookout->fd);
    free(lookout->root);
    list_free(&lookout->places);
    list_free(&lookout->events);
}
