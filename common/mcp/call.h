/*
 * A call of one of the tools (tools.h), and the backend that carries it out. The server's backend
 * runs it on contexts. Those of the gateway and of `cellrun mcp` relay it (relay.h).
 */
#pragma once

#include "common/mcp/tools.h"

/* The backend reads the first three fields, and sets the next two. */
struct mcp_call {
    enum mcp_tool tool;
    json_t *arguments;        /* have passed mcp_tool_check */
    const char *conversation; /* is the same for all calls of one session; NULL without a session */

    /*
     * Optional. Called if the client cancels the call, which the backend must not use afterwards.
     */
    void (*on_cancel)(void *arg);
    void *arg;
};

struct mcp_backend {
    /*
     * Starts a call. Unless it is cancelled, mcp_call_finish or mcp_call_fail follows, now or
     * later.
     */
    void (*start)(void *self, struct mcp_call *call);

    /* Optional. Reports that a client has listed the tools, and so may call one soon. */
    void (*prepare)(void *self);

    /* Optional. Reports that a session has ended. Its calls have been cancelled. */
    void (*end_conversation)(void *self, const char *conversation);

    bool has_sandboxes; /* see mcp_tools_emit */
};

/* Returns a string argument, or NULL if it is absent or blank. */
const char *mcp_call_text(const struct mcp_call *call, const char *name);

/* Tells the client that the call is still at work, if the client has asked for that. */
void mcp_call_progress(struct mcp_call *call, struct span message);

/* Answers and frees the call. `content` is a JSON array of blocks. */
void mcp_call_finish(struct mcp_call *call, struct span content, bool is_error);

/* Like mcp_call_finish, with one block of text. */
void mcp_call_finish_with_text(struct mcp_call *call, struct span text, bool is_error);

static inline void mcp_call_fail(struct mcp_call *call, const struct error *err)
{
    mcp_call_finish_with_text(call, span_of(err->text), true);
}

/* Appends a text block to an open JSON array. */
void mcp_add_text_block(struct buffer *content, struct span text);
