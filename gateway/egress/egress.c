#include "gateway/egress/internal.h"

#include "gateway/egress/connection.h"
#include "gateway/egress/interceptor.h"
#include "gateway/egress/netlink.h"
#include "gateway/egress/packet_log.h"
#include "gateway/egress/sockets.h"
#include "gateway/network/namespace.h"
#include "support/timer.h"

#include <netinet/tcp.h>
#include <stdarg.h>

enum {
    MAX_REPORTED = 64,
    MAX_MESSAGE_SIZE = 800,
    MAX_QUERY_SIZE = 4096,
    BACKLOG = 512,
    REQUESTS_PER_TURN = 32, /* after which the loop's other work goes first */
    PAUSE_MS = 100,         /* between reads of the packet log, and after a failed accept */
};

void egress_report(struct egress *egress, const char *format, ...)
{
    char message[MAX_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct list *reported = &egress->reported;
    for (size_t i = 0; i < reported->count; i++)
        if (strcmp(reported->items[i], message) == 0)
            return;
    if (reported->count == MAX_REPORTED)
        list_free(reported);
    LIST_ADD(reported, message);
    egress->spec.report(egress->spec.arg, message);
}

/* Serving the sandbox. */

static void pause_event(struct egress *egress, struct event *event)
{
    event_del(event);
    timer_start(egress->pause_ended, PAUSE_MS);
}

static void on_pause_ended(evutil_socket_t fd, short what, void *arg)
{
    struct egress *egress = arg;
    event_add(egress->log_readable, NULL);
    event_add(egress->tcp_readable, NULL);
}

static void report_packet(void *egress, const char *protocol, const struct destination *destination)
{
    AUTO(freep) char *where = destination_format(destination);
    egress_report(egress, "Refused %s to %s: the network rules do not allow it", protocol, where);
}

static void on_log_readable(evutil_socket_t fd, short what, void *arg)
{
    struct egress *egress = arg;
    packet_log_read(fd, report_packet, egress);
    pause_event(egress, egress->log_readable);
}

static void accept_connections(struct egress *egress, int most)
{
    for (int i = 0; i < most; i++) {
        int fd = accept4(egress->tcp_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
            if (errno != EAGAIN)
                pause_event(egress, egress->tcp_readable);
            return;
        }
        connection_accept(egress, fd);
    }
}

static void on_tcp_readable(evutil_socket_t fd, short what, void *egress)
{
    accept_connections(egress, REQUESTS_PER_TURN);
}

static void report_refused_name(struct egress *egress, const char *name)
{
    bool template_allows =
        ruleset_policy_may_resolve(&egress->ruleset->policies[RULESET_TEMPLATE], name);
    egress_report(egress, "Refused DNS for %s: the name is not in %sallowOut", name,
                  template_allows ? "" : "the template's ");
}

static void on_dns_readable(evutil_socket_t fd, short what, void *arg)
{
    struct egress *egress = arg;
    for (int i = 0; i < REQUESTS_PER_TURN; i++) {
        char query[MAX_QUERY_SIZE];
        struct sockaddr_in client;
        socklen_t client_size = sizeof client;
        ssize_t size =
            recvfrom(fd, query, sizeof query, 0, (struct sockaddr *)&client, &client_size);
        if (size < 0)
            return;
        AUTO(buffer_free) struct buffer reply = {0};
        AUTO(freep)
        char *refused =
            dns_answer(&egress->names, egress->ruleset, (struct span){query, (size_t)size}, &reply);
        if (refused != NULL)
            report_refused_name(egress, refused);
        if (reply.size > 0)
            sendto(fd, reply.data, reply.size, 0, (struct sockaddr *)&client, client_size);
    }
}

static struct event *watch(struct egress *egress, int fd, event_callback_fn callback)
{
    struct event *event = memory_check(
        event_new(egress->spec.service->base, fd, EV_READ | EV_PERSIST, callback, egress));
    event_add(event, NULL);
    return event;
}

static void start_serving(struct egress *egress)
{
    egress->log_readable = watch(egress, egress->log_fd, on_log_readable);
    egress->tcp_readable = watch(egress, egress->tcp_fd, on_tcp_readable);
    egress->dns_readable = watch(egress, egress->dns_fd, on_dns_readable);
    egress->pause_ended = timer_new(egress->spec.service->base, on_pause_ended, egress);
}

/* These functions run in the sandbox's namespace. */

/* Returns a socket on a free port of the loopback, or -1 with errno set. */
static int bind_to_loopback(int type, int *port)
{
    struct sockaddr_in address = ipv4_socket_address(INADDR_LOOPBACK, 0);
    socklen_t size = sizeof address;
    AUTO(closep) int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return -1;
    *port = ntohs(address.sin_port);
    return take_fd(&fd);
}

static bool open_sockets(struct egress *egress)
{
    egress->tcp_fd = bind_to_loopback(SOCK_STREAM, &egress->ports.tcp);
    if (egress->tcp_fd < 0 || listen(egress->tcp_fd, BACKLOG) < 0)
        return false;
    setsockopt(egress->tcp_fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    egress->dns_fd = bind_to_loopback(SOCK_DGRAM, &egress->ports.dns);
    if (egress->dns_fd < 0)
        return false;
    egress->nftables_fd = netlink_open(NETLINK_NETFILTER);
    if (egress->nftables_fd < 0)
        return false;
    egress->log_fd = packet_log_open();
    return egress->log_fd >= 0;
}

struct firewall_change {
    struct egress *egress;
    const struct ruleset *ruleset;
};

static bool send_firewall(const struct firewall_change *change)
{
    AUTO(buffer_free) struct buffer batch = {0};
    firewall_build(change->ruleset, change->egress->ports, &batch);
    return netlink_send(change->egress->nftables_fd, buffer_span(&batch));
}

static bool change_firewall(void *arg, struct error *err)
{
    const struct firewall_change *change = arg;
    if ((change->egress->ruleset != NULL || open_sockets(change->egress)) && send_firewall(change))
        return true;
    if (errno == ENOENT || errno == EOPNOTSUPP || errno == EPROTONOSUPPORT || errno == EINVAL)
        return error_set(err, ERROR_UNSUPPORTED,
                         "network rules need Linux's modules nf_tables, nft_chain_nat, nft_redir, "
                         "nft_reject_ipv4, nft_log and nfnetlink_log: %s",
                         strerror(errno));
    return error_errno(err, "cannot set the sandbox's network rules");
}

static bool should_keep_socket(void *arg, int local_port, in_addr_t peer)
{
    const struct egress *egress = arg;
    return peer >> 24 == IN_LOOPBACKNET || ipv4_range_has(routes_own_subnet, peer) ||
           firewall_allows_direct_tcp(egress->ruleset, peer) ||
           connections_have_port(egress, local_port);
}

/* The firewall already stops these connections' packets, but their programs would wait in vain. */
static bool abort_direct_connections(void *egress, struct error *err)
{
    sockets_abort(should_keep_socket, egress);
    return true;
}

/* Changing the rules. */

static bool replace_ruleset(struct egress *egress, struct ruleset *ruleset, struct error *err)
{
    struct firewall_change change = {.egress = egress, .ruleset = ruleset};
    if (!namespace_run(egress->namespace_fd, change_firewall, &change, err))
        return false;
    struct ruleset *earlier = egress->ruleset;
    egress->ruleset = ruleset_retain(ruleset);
    list_free(&egress->reported);
    if (earlier == NULL) {
        start_serving(egress);
        return true;
    }
    interceptors_apply_new_rules(egress);
    connections_apply_new_rules(egress, !ruleset_has_same_proxy(earlier, ruleset));
    accept_connections(egress, BACKLOG + 1); /* so that connections_have_port knows of them */
    ruleset_release(earlier);
    return true;
}

static bool open_egress(struct egress_spec spec, struct ruleset *ruleset, struct egress **out,
                        struct error *err)
{
    struct egress *egress = NEW(struct egress);
    *egress = (struct egress){.spec = spec,
                              .namespace_fd = -1,
                              .nftables_fd = -1,
                              .log_fd = -1,
                              .tcp_fd = -1,
                              .dns_fd = -1};
    if (!namespace_open(spec.pid, &egress->namespace_fd, err) ||
        !replace_ruleset(egress, ruleset, err)) {
        egress_free(egress);
        return false;
    }
    *out = egress;
    return true;
}

static void ruleset_releasep(struct ruleset **ruleset)
{
    ruleset_release(*ruleset);
}

bool egress_enforce(struct egress **egress, struct egress_spec spec, struct egress_rules rules,
                    struct error *err)
{
    AUTO(ruleset_releasep)
    struct ruleset *ruleset = ruleset_new((struct ruleset_spec){
        .template_policy = rules.template_policy,
        .sandbox_policy = rules.sandbox_policy,
        .is_offline = rules.is_offline,
        .opened_ranges = spec.template->allowed_ranges,
        .opened_range_count = spec.template->allowed_range_count,
    });
    if (*egress == NULL ? !ruleset_has_rules(ruleset) : ruleset_equals((*egress)->ruleset, ruleset))
        return true;
    if (ruleset_has_header_rules(ruleset) &&
        !egress_service_write_roots(spec.service, spec.template->etc_directory, err))
        return false;
    if (*egress == NULL ? !open_egress(spec, ruleset, egress, err)
                        : !replace_ruleset(*egress, ruleset, err))
        return false;
    if (rules.may_have_connections &&
        !namespace_run((*egress)->namespace_fd, abort_direct_connections, *egress, err))
        egress_report(*egress, "Connections that are now refused stall instead of ending: %s",
                      err->text);
    return true;
}

void egress_free(struct egress *egress)
{
    if (egress == NULL)
        return;
    interceptors_free(egress);
    connections_free(egress, NULL);
    if (egress->ruleset != NULL) {
        event_free(egress->log_readable);
        event_free(egress->tcp_readable);
        event_free(egress->dns_readable);
        event_free(egress->pause_ended);
    }
    closep(&egress->dns_fd);
    closep(&egress->tcp_fd);
    closep(&egress->log_fd);
    closep(&egress->nftables_fd);
    closep(&egress->namespace_fd);
    ruleset_release(egress->ruleset);
    dns_table_free(&egress->names);
    list_free(&egress->reported);
    free(egress);
}
