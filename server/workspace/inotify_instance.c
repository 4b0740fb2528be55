#include "server/workspace/inotify_instance.h"

#include "server/workspace/paths.h"
#include "support/memory.h"
#include "support/system.h"

#include <event2/event.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#define WATCH_MASK                                                                                 \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF |     \
     IN_EXCL_UNLINK | IN_ONLYDIR)

enum {
    MAX_QUEUE_SIZE = 4 * 1024 * 1024 /* about 130,000 events with short names */
};

/* One inotify watch. `wd` comes first, so that a pointer to an int can be the key of a search. */
struct watch {
    int wd;
    LIST_HEAD(, inotify_subscription) subscriptions;
};

struct inotify_instance {
    /* The loop polls `fd` through epoll_fd, so that workers can open and close `fd`. */
    int epoll_fd;
    struct event *readable;
    void (*on_events)(void *arg);
    void *arg;

    /* Held across the system calls that change the instance. They can block, so only workers do. */
    pthread_mutex_t change_lock;

    /* Guards the queues' events. Changing the fields below takes both locks, and reading either. */
    pthread_mutex_t data_lock;
    int fd;
    void *watches; /* a tsearch tree of struct watch */
    LIST_HEAD(, inotify_queue) queues;
};

static int compare_wds(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static struct watch *find_watch(const struct inotify_instance *instance, int wd)
{
    struct watch **found = tfind(&wd, &instance->watches, compare_wds);
    return found != NULL ? *found : NULL;
}

/* Reading. */

/* Appends the event. Like Linux, drops an event that repeats the newest one. */
static void enqueue(struct inotify_queue *queue, const struct inotify_event *event)
{
    struct span bytes = {(const char *)event, sizeof *event + event->len};
    struct buffer *events = &queue->events;
    if (events->size + bytes.size > MAX_QUEUE_SIZE)
        queue->has_overflowed = true;
    if (queue->has_overflowed)
        return;
    if (events->size > 0) {
        struct span newest = {events->data + queue->last_offset, events->size - queue->last_offset};
        if (span_equals(newest, bytes))
            return;
    }
    queue->last_offset = events->size;
    buffer_add(events, bytes.data, bytes.size);
}

static void distribute(struct inotify_instance *instance, const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW) {
        struct inotify_queue *queue;
        LIST_FOREACH(queue, &instance->queues, link)
            queue->has_overflowed = true;
        return;
    }
    const struct watch *watch = find_watch(instance, event->wd);
    if (watch == NULL)
        return;
    const struct inotify_subscription *subscription;
    LIST_FOREACH(subscription, &watch->subscriptions, link)
        enqueue(subscription->queue, event); /* a second subscription's copy is a repeat */
}

void inotify_instance_read(struct inotify_instance *instance)
{
    AUTO(buffer_free) struct buffer batch = {0};
    pthread_mutex_lock(&instance->data_lock);
    int queued_size = 0;
    ssize_t size = 0;
    if (instance->fd >= 0 && ioctl(instance->fd, FIONREAD, &queued_size) == 0 && queued_size > 0)
        size = read(instance->fd, buffer_reserve(&batch, (size_t)queued_size), (size_t)queued_size);
    for (ssize_t offset = 0; offset < size;) {
        const struct inotify_event *event = (const void *)(batch.data + offset);
        distribute(instance, event);
        offset += (ssize_t)(sizeof *event + event->len);
    }
    pthread_mutex_unlock(&instance->data_lock);
    if (size > 0)
        instance->on_events(instance->arg);
}

static void on_readable(evutil_socket_t fd, short what, void *instance)
{
    inotify_instance_read(instance);
}

struct inotify_instance *inotify_instance_new(struct event_base *base, void (*on_events)(void *arg),
                                              void *arg)
{
    struct inotify_instance *instance = NEW(struct inotify_instance);
    *instance = (struct inotify_instance){
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC), /* a failure shows in inotify_queue_open */
        .on_events = on_events,
        .arg = arg,
        .change_lock = PTHREAD_MUTEX_INITIALIZER,
        .data_lock = PTHREAD_MUTEX_INITIALIZER,
        .fd = -1,
    };
    instance->readable = memory_check(
        event_new(base, instance->epoll_fd, EV_READ | EV_PERSIST, on_readable, instance));
    event_add(instance->readable, NULL);
    return instance;
}

void inotify_instance_free(struct inotify_instance *instance)
{
    event_free(instance->readable);
    closep(&instance->epoll_fd);
    free(instance);
}

/* Queues. */

/* Returns the lower of the host's limit on inotify's `things`, and that of our user namespace. */
static long read_limit(const char *things)
{
    static const char *const prefixes[] = {"fs/inotify/max_user", "user/max_inotify"};
    long lowest = 0;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        AUTO(freep) char *path = text_format("/proc/sys/%s_%s", prefixes[i], things);
        AUTO(buffer_free) struct buffer text = {0};
        if (!system_read_file(path, SMALL_FILE_SIZE, &text))
            continue;
        long limit = strtol(buffer_text(&text), NULL, 10);
        if (lowest == 0 || limit < lowest)
            lowest = limit;
    }
    return lowest;
}

/* Sets *fd to a new inotify descriptor, which the loop polls. */
static bool open_descriptor(const struct inotify_instance *instance, int *fd, struct error *err)
{
    AUTO(closep) int new_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (new_fd < 0 && errno == EMFILE) {
        /* EMFILE also means that the process is out of descriptors. Then this dup fails too. */
        AUTO(closep) int spare_fd = fcntl(instance->epoll_fd, F_DUPFD_CLOEXEC, 0);
        if (spare_fd >= 0)
            return error_set(err, ERROR_LIMIT,
                             "other programs use all the inotify instances; the limit is %ld "
                             "(fs.inotify.max_user_instances, or a sandbox's share of it)",
                             read_limit("instances"));
    }
    struct epoll_event event = {.events = EPOLLIN};
    if (new_fd < 0 || epoll_ctl(instance->epoll_fd, EPOLL_CTL_ADD, new_fd, &event) < 0)
        return error_errno(err, "cannot start a watcher");
    *fd = take_fd(&new_fd);
    return true;
}

bool inotify_queue_open(struct inotify_queue *queue, struct error *err)
{
    struct inotify_instance *instance = queue->instance;
    pthread_mutex_lock(&instance->change_lock);
    int fd = instance->fd;
    queue->is_open = fd >= 0 || open_descriptor(instance, &fd, err);
    if (queue->is_open) {
        pthread_mutex_lock(&instance->data_lock);
        instance->fd = fd;
        LIST_INSERT_HEAD(&instance->queues, queue, link);
        pthread_mutex_unlock(&instance->data_lock);
    }
    pthread_mutex_unlock(&instance->change_lock);
    return queue->is_open;
}

void inotify_queue_close(struct inotify_queue *queue)
{
    if (!queue->is_open)
        return;
    struct inotify_instance *instance = queue->instance;
    pthread_mutex_lock(&instance->change_lock);
    pthread_mutex_lock(&instance->data_lock);
    LIST_REMOVE(queue, link);
    int unused_fd = LIST_EMPTY(&instance->queues) ? take_fd(&instance->fd) : -1;
    pthread_mutex_unlock(&instance->data_lock);
    if (unused_fd >= 0) {
        epoll_ctl(instance->epoll_fd, EPOLL_CTL_DEL, unused_fd, NULL);
        close(unused_fd); /* takes milliseconds */
    }
    pthread_mutex_unlock(&instance->change_lock);
    buffer_free(&queue->events);
    queue->is_open = false;
}

bool inotify_queue_is_empty(const struct inotify_queue *queue)
{
    pthread_mutex_lock(&queue->instance->data_lock);
    bool is_empty = queue->events.size == 0 && !queue->has_overflowed;
    pthread_mutex_unlock(&queue->instance->data_lock);
    return is_empty;
}

bool inotify_queue_take(struct inotify_queue *queue, struct buffer *events, struct error *err)
{
    pthread_mutex_lock(&queue->instance->data_lock);
    *events = queue->events;
    queue->events = (struct buffer){0};
    bool has_overflowed = queue->has_overflowed;
    pthread_mutex_unlock(&queue->instance->data_lock);
    if (has_overflowed)
        return error_set(err, ERROR_LIMIT,
                         "events came too fast, and some were lost; see "
                         "fs.inotify.max_queued_events");
    return true;
}

/* Subscriptions. */

static void link_subscription(struct inotify_instance *instance,
                              struct inotify_subscription *subscription)
{
    pthread_mutex_lock(&instance->data_lock);
    struct watch *watch = find_watch(instance, subscription->wd);
    if (watch == NULL) {
        watch = NEW(struct watch);
        watch->wd = subscription->wd;
        memory_check(tsearch(watch, &instance->watches, compare_wds));
    }
    LIST_INSERT_HEAD(&watch->subscriptions, subscription, link);
    pthread_mutex_unlock(&instance->data_lock);
}

bool inotify_subscribe(struct inotify_queue *queue, const char *path,
                       struct inotify_subscription *subscription, struct error *err)
{
    struct inotify_instance *instance = queue->instance;
    pthread_mutex_lock(&instance->change_lock);

    /* Without IN_MASK_ADD, Linux clears an existing watch's mask for a moment, and drops events. */
    int wd = inotify_add_watch(instance->fd, path, WATCH_MASK | IN_MASK_ADD);
    int errnum = errno;
    *subscription = (struct inotify_subscription){.wd = wd, .queue = queue};
    if (wd >= 0)
        link_subscription(instance, subscription);
    pthread_mutex_unlock(&instance->change_lock);

    if (wd >= 0 || errnum == ENOENT || errnum == ENOTDIR || errnum == EACCES)
        return true;
    if (errnum == ENOSPC)
        return error_set(err, ERROR_LIMIT,
                         "too many directories are watched; the limit is %ld "
                         "(fs.inotify.max_user_watches, or a sandbox's share of it)",
                         read_limit("watches"));
    errno = errnum;
    return path_error(err, "watch", path);
}

void inotify_unsubscribe(struct inotify_subscription *subscription)
{
    struct inotify_instance *instance = subscription->queue->instance;
    pthread_mutex_lock(&instance->change_lock);
    pthread_mutex_lock(&instance->data_lock);
    LIST_REMOVE(subscription, link);
    struct watch *watch = find_watch(instance, subscription->wd);
    bool is_unused = LIST_EMPTY(&watch->subscriptions);
    if (is_unused) {
        tdelete(watch, &instance->watches, compare_wds);
        free(watch);
    }
    pthread_mutex_unlock(&instance->data_lock);
    if (is_unused)
        inotify_rm_watch(instance->fd, subscription->wd);
    pthread_mutex_unlock(&instance->change_lock);
}
