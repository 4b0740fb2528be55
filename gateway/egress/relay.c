#include "gateway/egress/relay.h"

#include "support/buffer.h"
#include "support/timer.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

enum {
    READ_SIZE = 128 * 1024,
    READS_PER_TURN = 16, /* after which the loop's other work goes first */
    HALF_CLOSED_TIMEOUT_MS = 10 * 60 * 1000,
};

struct direction {
    BIO *from;
    BIO *to;
    struct buffer unsent;
    bool has_ended;
};

struct relay {
    struct direction directions[2];
    struct event *ready[2]; /* one for each socket */
    struct event *next_turn;
    struct event *timeout;
    void (*ended)(void *arg);
    void *arg;
};

enum progress {
    PROGRESS_WAITING, /* for a socket, or else the direction has ended */
    PROGRESS_MORE,
    PROGRESS_FAILED,
};

static int socket_of(BIO *bio)
{
    return (int)BIO_get_fd(bio, NULL);
}

/*
 * Returns how many bytes were sent. A receiver that has gone ends only this direction, since it
 * may have sent a reply first.
 */
static size_t send_some(struct direction *direction, struct span bytes)
{
    size_t total = 0;
    while (total < bytes.size) {
        ERR_clear_error();
        int size = BIO_write(direction->to, bytes.data + total, (int)(bytes.size - total));
        if (size <= 0) {
            direction->has_ended = !BIO_should_retry(direction->to);
            break;
        }
        total += (size_t)size;
    }
    return total;
}

static enum progress advance(struct direction *direction)
{
    struct buffer *unsent = &direction->unsent;
    if (!direction->has_ended)
        buffer_drop(unsent, send_some(direction, buffer_span(unsent)));
    if (direction->has_ended || unsent->size > 0)
        return PROGRESS_WAITING;
    buffer_free(unsent);

    char bytes[READ_SIZE];
    ERR_clear_error();
    int size = BIO_read(direction->from, bytes, sizeof bytes);
    if (size > 0) {
        size_t sent = send_some(direction, (struct span){bytes, (size_t)size});
        buffer_add(unsent, bytes + sent, (size_t)size - sent);
        return PROGRESS_MORE;
    }
    if (BIO_should_retry(direction->from))
        return PROGRESS_WAITING;
    if (size < 0)
        return PROGRESS_FAILED;
    direction->has_ended = true;
    BIO_ssl_shutdown(direction->to);
    shutdown(socket_of(direction->to), SHUT_WR);
    return PROGRESS_WAITING;
}

static int count_ended(const struct relay *relay)
{
    return relay->directions[0].has_ended + relay->directions[1].has_ended;
}

/* Any event advances both directions, because TLS may have to read in order to write. */
static void on_ready(evutil_socket_t fd, short what, void *arg)
{
    struct relay *relay = arg;
    bool has_failed = false;
    for (size_t i = 0; i < COUNT_OF(relay->directions); i++) {
        enum progress progress = PROGRESS_MORE;
        for (int reads = 0; progress == PROGRESS_MORE && reads < READS_PER_TURN; reads++)
            progress = advance(&relay->directions[i]);
        if (progress == PROGRESS_MORE)
            timer_start(relay->next_turn, 0);
        has_failed |= progress == PROGRESS_FAILED;
    }
    ERR_clear_error();
    if (has_failed || count_ended(relay) == 2)
        relay->ended(relay->arg);
    else if (count_ended(relay) == 1)
        timer_start(relay->timeout, HALF_CLOSED_TIMEOUT_MS);
}

static void on_timeout(evutil_socket_t fd, short what, void *arg)
{
    const struct relay *relay = arg;
    relay->ended(relay->arg);
}

struct relay *relay_start(struct event_base *base, BIO *first, BIO *second,
                          void (*ended)(void *arg), void *arg)
{
    struct relay *relay = NEW(struct relay);
    *relay = (struct relay){
        .directions = {{.from = first, .to = second}, {.from = second, .to = first}},
        .next_turn = timer_new(base, on_ready, relay),
        .timeout = timer_new(base, on_timeout, relay),
        .ended = ended,
        .arg = arg,
    };
    for (size_t i = 0; i < COUNT_OF(relay->ready); i++) {
        relay->ready[i] =
            memory_check(event_new(base, socket_of(relay->directions[i].from),
                                   EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_ready, relay));
        event_add(relay->ready[i], NULL);
    }
    return relay;
}

void relay_reset_socket(int fd)
{
    (void)!connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
}

void relay_free(struct relay *relay)
{
    if (relay == NULL)
        return;
    for (size_t i = 0; i < COUNT_OF(relay->directions); i++) {
        event_free(relay->ready[i]);
        if (count_ended(relay) < 2)
            relay_reset_socket(socket_of(relay->directions[i].from));
        BIO_free_all(relay->directions[i].from);
        buffer_free(&relay->directions[i].unsent);
    }
    ERR_clear_error();
    event_free(relay->next_turn);
    event_free(relay->timeout);
    free(relay);
}
