/*
 * Reads which sandbox and port a request is for: from a preview's host name, PORT-ID.DOMAIN, or
 * from the headers E2b-Sandbox-Id and E2b-Sandbox-Port.
 */
#pragma once

#include "common/http/request.h"
#include "gateway/sandboxes/sandbox.h"

struct sandbox_address {
    char id[64]; /* as given, cut to the length of a DNS label; "" if there is none */
    int port;    /* 0 if there is none, or it is not valid */
};

/* Returns the address in the request's Host if that is a preview's, and else in its headers. */
struct sandbox_address address_of(const struct http_request *request, const char *domain);

/*
 * Returns true if `host`, the value of a Host header or NULL, is a preview's. Under `domain`, that
 * is any name whose first label is digits, a hyphen and more. Elsewhere that rest must also have
 * the form of a sandbox's id, so that the gateway's own name can be 1-gateway.example.com.
 */
bool address_from_host(const char *host, const char *domain, struct sandbox_address *address);

/* The same for the value of an Origin header, or NULL. */
bool address_from_origin(const char *origin, const char *domain, struct sandbox_address *address);

/* Returns the port that all of `text` names, or 0 if it is not a number from 1 to 65535. */
int address_parse_port(struct span text);

/* Returns true for the ports of the interpreter and the workspace, which our own server has. */
bool address_is_service_port(int port);
