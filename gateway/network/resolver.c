#include "gateway/network/resolver.h"

#include "support/system.h"
#include "support/timer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    UPDATE_INTERVAL_MS = 1000 /* slirp4netns looks at the file no more often either */
};

/* The files of /etc that slirp4netns needs. With ld.so.cache it finds its libraries. */
static const char *const file_names[] = {"resolv.conf", "ld.so.cache"};

struct resolver {
    char *directory;
    struct stat originals[COUNT_OF(file_names)]; /* as they were when last copied */
    struct event *timer;
};

static bool is_unchanged(const struct stat *before, const struct stat *now)
{
    return before->st_dev == now->st_dev && before->st_ino == now->st_ino &&
           before->st_size == now->st_size && before->st_ctim.tv_sec == now->st_ctim.tv_sec &&
           before->st_ctim.tv_nsec == now->st_ctim.tv_nsec;
}

/* Copies a file of /etc if it has changed. While the host's file is missing, the last copy stays.
 */
static bool update_copy(const char *directory, const char *name, struct stat *copied,
                        struct error *err)
{
    AUTO(freep) char *original = text_format("/etc/%s", name);
    struct stat info;
    if (access(original, R_OK) < 0 || stat(original, &info) < 0 || is_unchanged(copied, &info))
        return true;
    AUTO(buffer_free) struct buffer contents = {0};
    if (!system_read_file(original, SMALL_FILE_SIZE, &contents))
        return error_errno(err, "cannot read %s", original);

    AUTO(freep) char *temporary = text_format("%s/new", directory);
    AUTO(freep) char *path = text_format("%s/%s", directory, name);
    AUTO(closep) int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || !system_write(fd, buffer_span(&contents)) || rename(temporary, path) < 0)
        return error_errno(err, "cannot write %s", path);
    *copied = info;
    return true;
}

bool resolver_update(struct resolver *resolver, struct error *err)
{
    timer_start(resolver->timer, UPDATE_INTERVAL_MS);
    if (mkdir(resolver->directory, 0700) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make %s", resolver->directory);
    for (size_t i = 0; i < COUNT_OF(file_names); i++)
        if (!update_copy(resolver->directory, file_names[i], &resolver->originals[i], err))
            return false;
    return true;
}

static void on_timer(evutil_socket_t fd, short what, void *resolver)
{
    struct error err;
    if (!resolver_update(resolver, &err))
        return; /* the timer tries again, and the next sandbox's start reports a lasting fault */
}

struct resolver *resolver_new(struct event_base *base, const char *parent)
{
    struct resolver *resolver = NEW(struct resolver);
    resolver->directory = text_format("%s/resolver", parent);
    resolver->timer = timer_new(base, on_timer, resolver);
    return resolver;
}

const char *resolver_directory(const struct resolver *resolver)
{
    return resolver->directory;
}

void resolver_free(struct resolver *resolver)
{
    event_free(resolver->timer);
    free(resolver->directory);
    free(resolver);
}
