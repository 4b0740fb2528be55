#include "server/workspace/pipes.h"

#include "protocol/utf8.h"
#include "support/memory.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <termios.h>

enum {
    READ_SIZE = 64 * 1024,
    MAX_QUEUED_INPUT_MB = 64,
    STANDARD_STREAM_COUNT = 3,

    /*
     * This many reads take more than a pipe or a terminal can hold. Draining needs a limit, because
     * an orphaned descendant of the command may go on writing for ever.
     */
    MAX_DRAIN_READS = 256,
};

/* One stream that the process writes to. */
struct output {
    struct pipes *pipes;
    const char *name;
    struct event *readable; /* owns its descriptor; NULL if the stream has ended or is unused */
    struct buffer pending;  /* between reads, the first bytes of an incomplete UTF-8 character */
};

struct pipes {
    const struct pipes_callbacks *callbacks;
    void *arg;
    bool is_terminal;
    struct output outputs[2]; /* stdout and stderr; a terminal uses only the first */
    struct event *writable;   /* owns the descriptor of stdin; NULL if stdin is closed */
    struct evbuffer *queued_input;
    bool is_input_closing; /* close stdin once queued_input is empty */
};

/* Frees the event, closes its descriptor and sets *event to NULL, unless it is NULL already. */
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

/* Passes the first `size` pending bytes to on_output, and drops them. */
static void deliver_output(struct output *output, size_t size)
{
    const struct pipes *pipes = output->pipes;
    struct span bytes = {output->pending.data, size};
    if (size > 0)
        pipes->callbacks->on_output(pipes->arg, output->name, bytes);
    buffer_drop(&output->pending, size);
}

static void close_output(struct output *output)
{
    close_event(&output->readable);
    deliver_output(output, output->pending.size);
}

/*
 * Reads once and delivers the result. Returns true if bytes were read, so that more may be ready.
 * Any error but EAGAIN counts as end of file, since a terminal reports its end as EIO.
 */
static bool read_output(struct output *output)
{
    struct buffer *pending = &output->pending;
    int fd = event_get_fd(output->readable);
    ssize_t size = read(fd, buffer_reserve(pending, READ_SIZE), READ_SIZE);
    if (size > 0) {
        pending->size += (size_t)size;
        deliver_output(output, utf8_complete_size(buffer_span(pending)));
    } else if (size == 0 || errno != EAGAIN) {
        close_output(output);
    }
    return size > 0;
}

bool pipes_output_has_ended(const struct pipes *pipes)
{
    return pipes->outputs[0].readable == NULL && pipes->outputs[1].readable == NULL;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct output *output = arg;
    read_output(output);
    if (pipes_output_has_ended(output->pipes))
        output->pipes->callbacks->on_output_ended(output->pipes->arg);
}

void pipes_set_paused(struct pipes *pipes, bool is_paused)
{
    for (size_t i = 0; i < COUNT_OF(pipes->outputs); i++) {
        struct event *readable = pipes->outputs[i].readable;
        if (readable == NULL)
            continue;
        if (is_paused)
            event_del(readable);
        else
            event_add(readable, NULL);
    }
}

void pipes_drain(struct pipes *pipes)
{
    for (size_t i = 0; i < COUNT_OF(pipes->outputs); i++) {
        struct output *output = &pipes->outputs[i];
        for (int reads = 0; reads < MAX_DRAIN_READS && output->readable != NULL; reads++)
            if (!read_output(output))
                break;
        close_output(output);
    }
}

/* Input. */

/* Writes some of the queued input, or closes stdin if that was requested and nothing is left. */
static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct pipes *pipes = arg;
    if (evbuffer_get_length(pipes->queued_input) == 0) {
        if (pipes->is_input_closing)
            close_event(&pipes->writable);
        return;
    }
    if (evbuffer_write(pipes->queued_input, fd) < 0 && errno != EAGAIN)
        close_event(&pipes->writable);
    else
        event_add(pipes->writable, NULL);
}

bool pipes_write(struct pipes *pipes, struct span bytes, struct error *err)
{
    if (pipes->writable == NULL || pipes->is_input_closing)
        return error_set(err, ERROR_SYSTEM,
                         "the command's stdin is closed; to write to it, start it with stdin true");
    size_t queued_size = evbuffer_get_length(pipes->queued_input) + bytes.size;
    if (queued_size > (size_t)MAX_QUEUED_INPUT_MB * 1024 * 1024)
        return error_set(err, ERROR_LIMIT, "the command has over %d MiB of input still to read",
                         MAX_QUEUED_INPUT_MB);
    evbuffer_add(pipes->queued_input, bytes.data, bytes.size);
    event_add(pipes->writable, NULL);
    return true;
}

size_t pipes_queued_input_size(const struct pipes *pipes)
{
    return pipes->writable != NULL ? evbuffer_get_length(pipes->queued_input) : 0;
}

void pipes_close_input(struct pipes *pipes)
{
    pipes->is_input_closing = true;
    if (pipes->writable != NULL)
        event_add(pipes->writable, NULL);
}

bool pipes_is_terminal(const struct pipes *pipes)
{
    return pipes->is_terminal;
}

bool pipes_resize(const struct pipes *pipes, struct winsize size, struct error *err)
{
    const struct event *master = pipes->outputs[0].readable;
    if (!pipes->is_terminal || master == NULL)
        return error_set(err, ERROR_SYSTEM, "the command has no terminal");
    if (ioctl(event_get_fd(master), TIOCSWINSZ, &size) < 0)
        return error_errno(err, "cannot resize the terminal");
    return true;
}

/* Creating and freeing. */

/* Both ends of each standard stream, indexed by STDIN_FILENO and so on. An unused end is -1. */
struct stdio_fds {
    int parent[STANDARD_STREAM_COUNT];
    int child[STANDARD_STREAM_COUNT];
};

static void stdio_fds_close(struct stdio_fds *fds)
{
    for (size_t i = 0; i < STANDARD_STREAM_COUNT; i++) {
        closep(&fds->parent[i]);
        closep(&fds->child[i]);
    }
}

/* Opens a pipe for each stream. Only the parent's ends are non-blocking. Sets errno on failure. */
static bool open_pipes(struct stdio_fds *fds, bool has_stdin)
{
    for (int i = has_stdin ? STDIN_FILENO : STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return false;
        bool child_reads = i == STDIN_FILENO;
        fds->child[i] = child_reads ? ends[0] : ends[1];
        fds->parent[i] = child_reads ? ends[1] : ends[0];
        fcntl(fds->parent[i], F_SETFL, O_NONBLOCK);
    }
    return true;
}

/*
 * Opens a pseudo-terminal. The parent gets the master as its end of stdout, and a duplicate as its
 * end of stdin. Sets errno on failure.
 */
static bool open_terminal(struct stdio_fds *fds, struct winsize size)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (master < 0)
        return false;
    fds->parent[STDOUT_FILENO] = master;
    if (unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0)
        return false;

    struct termios modes;
    if (tcgetattr(master, &modes) < 0)
        return false;
    modes.c_iflag |= IUTF8;
    if (tcsetattr(master, TCSANOW, &modes) < 0)
        return false;

    fds->parent[STDIN_FILENO] = fcntl(master, F_DUPFD_CLOEXEC, 0);
    if (fds->parent[STDIN_FILENO] < 0)
        return false;
    for (size_t i = 0; i < STANDARD_STREAM_COUNT; i++) {
        fds->child[i] = open(ptsname(master), O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (fds->child[i] < 0)
            return false;
    }
    return true;
}

/* Moves the parent's descriptors out of `fds` into events, and starts reading output. */
static void create_events(struct pipes *pipes, struct event_base *base, struct stdio_fds *fds)
{
    int input_fd = take_fd(&fds->parent[STDIN_FILENO]);
    if (input_fd >= 0)
        pipes->writable = memory_check(event_new(base, input_fd, EV_WRITE, on_writable, pipes));
    for (size_t i = 0; i < COUNT_OF(pipes->outputs); i++) {
        struct output *output = &pipes->outputs[i];
        int fd = take_fd(&fds->parent[STDOUT_FILENO + i]);
        if (fd >= 0)
            output->readable =
                memory_check(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, output));
    }
    pipes_set_paused(pipes, false);
}

bool pipes_spawn(struct event_base *base, struct pipes_options options, struct process_tree *tree,
                 struct spawn_plan plan, const struct pipes_callbacks *callbacks, void *arg,
                 struct pipes **out, pid_t *pid, struct error *err)
{
    AUTO(stdio_fds_close) struct stdio_fds fds = {.parent = {-1, -1, -1}, .child = {-1, -1, -1}};
    if (options.is_terminal) {
        if (!open_terminal(&fds, options.terminal_size))
            return error_errno(err, "cannot open a terminal");
    } else if (!open_pipes(&fds, options.has_stdin)) {
        return error_errno(err, "cannot open a pipe");
    }

    /*
     * A child that runs as another user must own its stdin, or it could not open /dev/stdin. spawn
     * itself does this for stdout and stderr.
     */
    int stdin_fd = fds.child[STDIN_FILENO];
    if (stdin_fd >= 0 && account_is_other(plan.account)) {
        if (fchown(stdin_fd, plan.account->uid, plan.account->gid) < 0)
            return error_errno(err, "cannot give %s its stdin", plan.account->name);
    }
    plan.input_fd = stdin_fd >= 0 ? stdin_fd : STDIN_FILENO; /* to spawn, 0 means /dev/null */
    plan.output_fd = fds.child[STDOUT_FILENO];
    plan.error_fd = fds.child[STDERR_FILENO];
    plan.takes_terminal = options.is_terminal;
    if (!process_tree_spawn(tree, &plan, pid, err))
        return false;

    struct pipes *pipes = NEW(struct pipes);
    *pipes = (struct pipes){
        .callbacks = callbacks,
        .arg = arg,
        .is_terminal = options.is_terminal,
        .outputs = {{.pipes = pipes, .name = options.is_terminal ? "pty" : "stdout"},
                    {.pipes = pipes, .name = "stderr"}},
        .queued_input = memory_check(evbuffer_new()),
    };
    create_events(pipes, base, &fds);
    *out = pipes;
    return true;
}

void pipes_free(struct pipes *pipes)
{
    if (pipes == NULL)
        return;
    for (size_t i = 0; i < COUNT_OF(pipes->outputs); i++) {
        close_event(&pipes->outputs[i].readable);
        buffer_free(&pipes->outputs[i].pending);
    }
    close_event(&pipes->writable);
    evbuffer_free(pipes->queued_input);
    free(pipes);
}
