#include "common/http/tunnel.h"

#include "common/http/connection.h"

void http_tunnel_to_socket(struct http_request *request, int fd)
{
    struct transport peer;
    transport_open(&peer, request->base, fd, NULL, NULL, NULL);
    bool is_upgrade = request->method == HTTP_METHOD_GET;
    connection_start_tunnel(server_request_of(request),
                            is_upgrade ? HTTP_STATUS_SWITCHING_PROTOCOLS : HTTP_STATUS_OK, &peer);
}

void http_tunnel_to_exchange(struct http_request *request, struct http_exchange *exchange)
{
    connection_start_tunnel(server_request_of(request), HTTP_STATUS_SWITCHING_PROTOCOLS,
                            http_exchange_transport(exchange));
}
