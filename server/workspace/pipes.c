#include "server/workspace/pipes.h"

#include "protocol/utf8.h"
#include "support/memory.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <termios.h>

enum {
    READ_SIZE = 64 * 1024,
    DRAIN_READS = 256, /* more than a pipe or a terminal holds; an orphan may write for ever */
    MAX_UNREAD_MB = 64,
};

struct outlet {
    struct pipes *pipes;
    const char *name;
    struct event *readable; /* NULL once it has ended; owns its descriptor */
    struct buffer held;     /* the start of a character */
};

struct pipes {
    const struct pipes_observer *observer;
    void *arg;
    bool is_terminal;
    struct outlet outlets[2];
    struct event *writable; /* NULL if there is no input; owns its descriptor */
    struct evbuffer *unread;
    bool is_closing;
};

static void close_event(struct event **event)
{
    if (*event == NULL)
        return;
    int fd = event_get_fd(*event);
    event_free(*event);
    close(fd);
    *event = NULL;
}

/* Output. */

static void pass_on(struct outlet *outlet, size_t size)
{
    const struct pipes *pipes = outlet->pipes;
    if (size > 0)
        pipes->observer->received(pipes->arg, outlet->name, (struct span){outlet->held.data, size});
    buffer_drop(&outlet->held, size);
}

static void end_outlet(struct outlet *outlet)
{
    close_event(&outlet->readable);
    pass_on(outlet, outlet->held.size);
}

/* True if there may be more at once. A terminal's end is EIO. */
static bool read_once(struct outlet *outlet)
{
    struct buffer *held = &outlet->held;
    ssize_t size = read(event_get_fd(outlet->readable), buffer_reserve(held, READ_SIZE), READ_SIZE);
    if (size > 0) {
        held->size += (size_t)size;
        pass_on(outlet, utf8_complete_size(buffer_span(held)));
    } else if (size == 0 || errno != EAGAIN) {
        end_outlet(outlet);
    }
    return size > 0;
}

bool pipes_have_ended(const struct pipes *pipes)
{
    return pipes->outlets[0].readable == NULL && pipes->outlets[1].readable == NULL;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct outlet *outlet = arg;
    read_once(outlet);
    if (pipes_have_ended(outlet->pipes))
        outlet->pipes->observer->ended(outlet->pipes->arg);
}

void pipes_pause(struct pipes *pipes, bool is_paused)
{
    for (size_t i = 0; i < COUNT_OF(pipes->outlets); i++) {
        struct event *readable = pipes->outlets[i].readable;
        if (readable != NULL && is_paused)
            event_del(readable);
        else if (readable != NULL)
            event_add(readable, NULL);
    }
}

void pipes_drain(struct pipes *pipes)
{
    for (size_t i = 0; i < COUNT_OF(pipes->outlets); i++) {
        struct outlet *outlet = &pipes->outlets[i];
        for (int left = DRAIN_READS; left > 0 && outlet->readable && read_once(outlet); left--)
            continue;
        end_outlet(outlet);
    }
}

/* Input. */

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct pipes *pipes = arg;
    bool is_empty = evbuffer_get_length(pipes->unread) == 0;
    if (is_empty ? pipes->is_closing : evbuffer_write(pipes->unread, fd) < 0 && errno != EAGAIN)
        close_event(&pipes->writable);
    else if (!is_empty)
        event_add(pipes->writable, NULL);
}

bool pipes_write(struct pipes *pipes, struct span bytes, struct error *err)
{
    if (pipes->writable == NULL || pipes->is_closing)
        return error_set(err, ERROR_SYSTEM,
                         "the command's stdin is closed; to write to it, start it with stdin true");
    if (evbuffer_get_length(pipes->unread) + bytes.size > (size_t)MAX_UNREAD_MB * 1024 * 1024)
        return error_set(err, ERROR_LIMIT, "the command has over %d MiB of input still to read",
                         MAX_UNREAD_MB);
    evbuffer_add(pipes->unread, bytes.data, bytes.size);
    event_add(pipes->writable, NULL);
    return true;
}

void pipes_close_input(struct pipes *pipes)
{
    pipes->is_closing = true;
    if (pipes->writable != NULL)
        event_add(pipes->writable, NULL);
}

bool pipes_are_terminal(const struct pipes *pipes)
{
    return pipes->is_terminal;
}

bool pipes_resize(const struct pipes *pipes, struct winsize size, struct error *err)
{
    const struct event *master = pipes->outlets[0].readable;
    if (!pipes->is_terminal || master == NULL)
        return error_set(err, ERROR_SYSTEM, "the command has no terminal");
    return ioctl(event_get_fd(master), TIOCSWINSZ, &size) == 0 ||
           error_errno(err, "cannot resize the terminal");
}

/* Making them. */

/* By the child's number for each; -1 for none. */
struct ends {
    int ours[3];
    int theirs[3];
};

static void ends_close(struct ends *ends)
{
    for (size_t i = 0; i < 3; i++) {
        closep(&ends->ours[i]);
        closep(&ends->theirs[i]);
    }
}

static bool open_pipes(struct ends *ends, bool has_stdin)
{
    for (int i = has_stdin ? STDIN_FILENO : STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        int pair[2];
        if (pipe2(pair, O_CLOEXEC) < 0)
            return false;
        ends->ours[i] = pair[i == STDIN_FILENO];
        ends->theirs[i] = pair[i != STDIN_FILENO];
        fcntl(ends->ours[i], F_SETFL, O_NONBLOCK);
    }
    return true;
}

static bool open_terminal(struct ends *ends, struct winsize size)
{
    int master = ends->ours[STDOUT_FILENO] =
        posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    struct termios modes;
    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0 ||
        tcgetattr(master, &modes) < 0)
        return false;
    modes.c_iflag |= IUTF8;
    ends->ours[STDIN_FILENO] = fcntl(master, F_DUPFD_CLOEXEC, 0);
    bool is_open = tcsetattr(master, TCSANOW, &modes) == 0 && ends->ours[STDIN_FILENO] >= 0;
    for (size_t i = 0; i < 3 && is_open; i++)
        is_open = (ends->theirs[i] = open(ptsname(master), O_RDWR | O_NOCTTY | O_CLOEXEC)) >= 0;
    return is_open;
}

bool pipes_spawn(struct event_base *base, struct pipes_order order, struct spawn_plan plan,
                 const struct pipes_observer *observer, void *arg, struct pipes **out, pid_t *pid,
                 struct error *err)
{
    AUTO(ends_close) struct ends ends = {{-1, -1, -1}, {-1, -1, -1}};
    if (!(order.is_terminal ? open_terminal(&ends, order.size)
                            : open_pipes(&ends, order.has_stdin)))
        return error_errno(err, "cannot open a %s", order.is_terminal ? "terminal" : "pipe");
    /* Otherwise another user could not open /dev/stdin. Spawning sees to the outputs. */
    if (ends.theirs[STDIN_FILENO] >= 0 && account_is_other(plan.account) &&
        fchown(ends.theirs[STDIN_FILENO], plan.account->uid, plan.account->gid) < 0)
        return error_errno(err, "cannot give %s its stdin", plan.account->name);
    plan.input_fd = ends.theirs[STDIN_FILENO] >= 0 ? ends.theirs[STDIN_FILENO] : STDIN_FILENO;
    plan.output_fd = ends.theirs[STDOUT_FILENO];
    plan.error_fd = ends.theirs[STDERR_FILENO];
    plan.takes_terminal = order.is_terminal;
    if (!spawn(&plan, pid, err))
        return false;

    struct pipes *pipes = *out = NEW(struct pipes);
    *pipes = (struct pipes){
        .observer = observer,
        .arg = arg,
        .is_terminal = order.is_terminal,
        .outlets = {{pipes, .name = order.is_terminal ? "pty" : "stdout"},
                    {pipes, .name = "stderr"}},
        .unread = memory_check(evbuffer_new()),
    };
    if (ends.ours[STDIN_FILENO] >= 0)
        pipes->writable = memory_check(
            event_new(base, take_fd(&ends.ours[STDIN_FILENO]), EV_WRITE, on_writable, pipes));
    for (size_t i = 0; i < COUNT_OF(pipes->outlets); i++)
        if (ends.ours[i + 1] >= 0)
            pipes->outlets[i].readable =
                memory_check(event_new(base, take_fd(&ends.ours[i + 1]), EV_READ | EV_PERSIST,
                                       on_readable, &pipes->outlets[i]));
    pipes_pause(pipes, false);
    return true;
}

void pipes_free(struct pipes *pipes)
{
    if (pipes == NULL)
        return;
    for (size_t i = 0; i < COUNT_OF(pipes->outlets); i++) {
        close_event(&pipes->outlets[i].readable);
        buffer_free(&pipes->outlets[i].held);
    }
    close_event(&pipes->writable);
    evbuffer_free(pipes->unread);
    free(pipes);
}
