/*
 * Jupyter's sessions, each of which ties a document's path to a kernel. api->sessions maps each id
 * to an object of the strings id, path, name, type and kernel_id. A session ends with its kernel.
 */
#include "common/http/reply.h"
#include "common/jupyter/internal.h"
#include "protocol/document.h"
#include "protocol/emit.h"
#include "support/memory.h"

#include <libgen.h>

enum {
    MAX_SESSIONS = 10000,
    MAX_TEXT_SIZE = 4096,
};

static const char *const text_members[] = {"path", "name", "type"};

static const char *text_of(const json_t *object, const char *name)
{
    return document_text(json_object_get(object, name));
}

static bool describe_kernel(const struct jupyter_api *api, const json_t *session,
                            struct jupyter_kernel *kernel)
{
    return api->backend->describe(api->self, text_of(session, "kernel_id"), kernel);
}

static void forget_ended_sessions(const struct jupyter_api *api)
{
    const char *id;
    json_t *session;
    void *next;
    json_object_foreach_safe(api->sessions, next, id, session)
        if (!describe_kernel(api, session, &(struct jupyter_kernel){0}))
            json_object_del(api->sessions, id);
}

static bool find_session(const struct jupyter_api *api, const char *id, json_t **session,
                         struct error *err)
{
    forget_ended_sessions(api);
    *session = json_object_get(api->sessions, id);
    if (*session == NULL)
        return error_set(err, ERROR_NOT_FOUND, "Session not found: %.200s", id);
    return true;
}

static json_t *find_by_path(const struct jupyter_api *api, const char *path)
{
    forget_ended_sessions(api);
    const char *id;
    json_t *session;
    json_object_foreach(api->sessions, id, session)
        if (strcmp(text_of(session, "path"), path) == 0)
            return session;
    return NULL;
}

/* Replies. */

static void emit_session(struct buffer *out, const struct jupyter_api *api, const json_t *session)
{
    struct jupyter_kernel kernel = {0};
    describe_kernel(api, session, &kernel);
    emit_begin_object(out);
    emit_text_member(out, "id", text_of(session, "id"));
    for (size_t i = 0; i < COUNT_OF(text_members); i++)
        emit_text_member(out, text_members[i], text_of(session, text_members[i]));
    emit_key(out, "kernel");
    jupyter_emit_kernel(out, &kernel);
    emit_end_object(out);
}

static void reply_session(const struct jupyter_api *api, struct http_request *request,
                          const json_t *session)
{
    bool is_created = request->method == HTTP_METHOD_POST;
    if (is_created)
        http_set_header(request, "Location", "/api/sessions/%s", text_of(session, "id"));
    struct buffer json = {0};
    emit_session(&json, api, session);
    http_reply_buffer(request, is_created ? HTTP_STATUS_CREATED : HTTP_STATUS_OK,
                      "application/json", &json);
}

static bool get_sessions(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    forget_ended_sessions(api);
    struct buffer json = {0};
    emit_begin_array(&json);
    const char *id;
    json_t *session;
    json_object_foreach(api->sessions, id, session) {
        emit_item(&json);
        emit_session(&json, api, session);
    }
    emit_end_array(&json);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

static bool get_session(void *api, struct http_request *request, struct error *err)
{
    json_t *session;
    if (!find_session(api, request->id, &session, err))
        return false;
    reply_session(api, request, session);
    return true;
}

/* Creating and changing. */

/* A session that is about to be stored, once it has its kernel. */
struct change {
    const struct jupyter_api *api;
    struct http_request *request;
    json_t *session;
};

static void store_and_reply(const struct change *change, const char *kernel_id)
{
    const struct jupyter_api *api = change->api;
    const char *earlier_id = text_of(change->session, "kernel_id");
    if (earlier_id != NULL && strcmp(earlier_id, kernel_id) != 0)
        api->backend->remove(api->self, earlier_id);
    json_object_set_new(change->session, "kernel_id", json_string(kernel_id));
    json_object_set(api->sessions, text_of(change->session, "id"), change->session);
    reply_session(api, change->request, change->session);
}

static void on_kernel_created(void *arg, const char *id, const struct error *err)
{
    AUTO(freep) struct change *change = arg;
    const struct jupyter_api *api = change->api;

    /* Another request may have made a session for the same path meanwhile. */
    const json_t *existing = change->request->method == HTTP_METHOD_POST
                                 ? find_by_path(api, text_of(change->session, "path"))
                                 : NULL;
    if (err != NULL) {
        jupyter_refuse(change->request, err);
    } else if (existing != NULL) {
        reply_session(api, change->request, existing);
        api->backend->remove(api->self, id);
    } else {
        store_and_reply(change, id);
    }
    json_decref(change->session);
}

static bool read_texts(const json_t *body, json_t *session, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(text_members); i++) {
        const char *text;
        if (!document_optional_text(body, text_members[i], &text, err))
            return false;
        if (text != NULL && strlen(text) > MAX_TEXT_SIZE)
            return error_set(err, ERROR_MALFORMED, "%s is over %d bytes", text_members[i],
                             MAX_TEXT_SIZE);
        if (text != NULL)
            json_object_set_new(session, text_members[i], json_string(text));
    }
    return true;
}

/*
 * Gives the session the kernel that `wanted` names, or else the one it has, or else a default one.
 */
static bool apply_change(struct change change, const json_t *wanted, struct error *err)
{
    const struct jupyter_api *api = change.api;
    const char *id;
    const char *given_name;
    if (!document_optional_text(wanted, "id", &id, err) ||
        !document_optional_text(wanted, "name", &given_name, err))
        return false;
    if (id == NULL && given_name == NULL)
        id = text_of(change.session, "kernel_id");
    struct jupyter_kernel kernel;
    if (id != NULL) {
        if (!jupyter_find_kernel(api, id, &kernel, err))
            return false;
        store_and_reply(&change, kernel.id);
        return true;
    }

    AUTO(freep) char *name = NULL;
    if (!jupyter_find_kernelspec(api, given_name, &name, err))
        return false;
    struct change *pending = NEW(struct change);
    *pending = change;
    json_incref(change.session);
    AUTO(freep) char *path = text_copy(text_of(change.session, "path"));
    api->backend->create(api->self, name, dirname(path), on_kernel_created, pending);
    return true;
}

static bool post_session(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    char id[UUID_SIZE];
    random_uuid(id);
    json_auto_t *session =
        memory_check(json_pack("{ss ss ss ss}", "id", id, "path", "", "name", "", "type", ""));
    json_auto_t *body = NULL;
    if (!jupyter_parse_body(request, &body, err) || !read_texts(body, session, err))
        return false;
    if (text_of(body, "path") == NULL || text_of(body, "type") == NULL)
        return error_set(err, ERROR_MALFORMED, "A session needs a path and a type");
    const json_t *existing = find_by_path(api, text_of(session, "path"));
    if (existing != NULL) {
        reply_session(api, request, existing);
        return true;
    }
    if (json_object_size(api->sessions) >= MAX_SESSIONS)
        return error_set(err, ERROR_LIMIT, "There are %d sessions already", MAX_SESSIONS);
    return apply_change((struct change){api, request, session}, json_object_get(body, "kernel"),
                        err);
}

static bool patch_session(void *api, struct http_request *request, struct error *err)
{
    json_t *stored;
    json_auto_t *body = NULL;
    if (!find_session(api, request->id, &stored, err) || !jupyter_parse_body(request, &body, err))
        return false;
    json_auto_t *session = memory_check(json_copy(stored));
    return read_texts(body, session, err) && apply_change((struct change){api, request, session},
                                                          json_object_get(body, "kernel"), err);
}

static bool delete_session(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    json_t *session;
    if (!find_session(api, request->id, &session, err))
        return false;
    api->backend->remove(api->self, text_of(session, "kernel_id"));
    json_object_del(api->sessions, request->id);
    http_reply_no_content(request);
    return true;
}

const struct http_route jupyter_session_routes[] = {
    {HTTP_METHOD_GET, "/api/sessions", get_sessions},
    {HTTP_METHOD_POST, "/api/sessions", post_session},
    {HTTP_METHOD_GET, "/api/sessions/{id}", get_session},
    {HTTP_METHOD_PATCH, "/api/sessions/{id}", patch_session},
    {HTTP_METHOD_DELETE, "/api/sessions/{id}", delete_session},
    {0},
};
