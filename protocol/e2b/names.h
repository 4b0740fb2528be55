/* The ports and HTTP headers that E2B's SDKs use. The server and the gateway must agree on them. */
#pragma once

/* An E2B sandbox runs two services: the code interpreter, and envd for files and commands. */
#define E2B_INTERPRETER_PORT "49999"
#define E2B_WORKSPACE_PORT "49983"

/* Which sandbox a request is for, and which of its ports. */
#define E2B_SANDBOX_ID_HEADER "E2b-Sandbox-Id"
#define E2B_SANDBOX_PORT_HEADER "E2b-Sandbox-Port"

/* A sandbox's two tokens: the first is for files and commands, the second for its other ports. */
#define E2B_ACCESS_TOKEN_HEADER "X-Access-Token"
#define E2B_TRAFFIC_TOKEN_HEADER "E2B-Traffic-Access-Token"

/* In a reply that lists sandboxes: where the next page starts. */
#define E2B_NEXT_TOKEN_HEADER "X-Next-Token"

/*
 * The hosts in the CONNECT by which the gateway reaches a sandbox's port. The first finds a server
 * on any of the sandbox's addresses. The second finds only a server that listens on all of them.
 */
#define CONNECT_HOST_ANY "localhost"
#define CONNECT_HOST_WILDCARD "127.0.0.2"
