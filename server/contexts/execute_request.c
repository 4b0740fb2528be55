#include "server/contexts/execute_request.h"

#include "protocol/emit.h"
#include "support/memory.h"

/* Appends our extension to the request's metadata. */
static void emit_metadata(struct buffer *out, struct execute_request request, bool silent)
{
    emit_begin_object(out);
    emit_key(out, "cellrun_variables");
    emit_begin_object(out);
    const char *name;
    json_t *value;
    json_object_foreach(request.variables, name, value)
        emit_text_member(out, name, json_string_value(value));
    emit_end_object(out);

    /* This asks the kernel to keep the variables after the request, rather than restore them. */
    emit_bool_member(out, "cellrun_variables_last", silent);
    emit_string_member(out, "cellrun_stdin", request.input.size > 0 ? request.input : span_of(""));
    if (request.globals.size > 0)
        emit_value_member(out, "cellrun_globals", request.globals);
    if (request.tools.size > 0)
        emit_value_member(out, "cellrun_tools", request.tools);
    emit_end_object(out);
}

static void emit_content(struct buffer *out, struct execute_request request, bool silent)
{
    emit_begin_object(out);
    emit_bool_member(out, "silent", silent);
    emit_bool_member(out, "store_history", !silent);
    emit_value_member(out, "user_expressions", span_of("{}"));
    emit_bool_member(out, "allow_stdin", request.allow_stdin);
    emit_bool_member(out, "stop_on_error", false);
    emit_string_member(out, "code", request.code);
    emit_end_object(out);
}

/* All that is needed to build a request, on any thread. */
struct request_plan {
    struct execute_request request;
    bool silent;
    const struct kernel_quirks *quirks; /* NULL for our own kernels, and for unknown languages */
    struct buffer tools;                /* for a large request: the copy of request.tools */
};

static void build_request(const struct request_plan *plan, struct buffer *metadata,
                          struct buffer *content)
{
    struct execute_request request = plan->request;
    const struct kernel_quirks *quirks = plan->quirks;
    AUTO(buffer_free) struct buffer code = {0};
    if (quirks != NULL && request.variables != NULL) {
        quirks->write_set_variables(&code, request.variables);
        request = (struct execute_request){.code = buffer_span(&code)};
    } else if (quirks != NULL && quirks->rejects_crlf) {
        buffer_add_lines(&code, request.code);
        request.code = buffer_span(&code);
    }

    if (request.variables != NULL || request.input.size > 0 || request.globals.size > 0 ||
        request.tools.size > 0)
        emit_metadata(metadata, request, plan->silent);
    emit_content(content, request, plan->silent);
}

/* A message_builder, whose `arg` is a request_plan. */
static void build_large_request(void *arg, struct buffer *metadata, struct buffer *content)
{
    AUTO(freep) struct request_plan *plan = arg;
    build_request(plan, metadata, content);
    json_decref(plan->request.large_owner);
    buffer_free(&plan->tools);
}

static void send_request(struct kernel *kernel, const struct language *language,
                         struct execute_request request, bool silent)
{
    const struct request_plan plan = {
        .request = request, .silent = silent, .quirks = language->quirks};
    if (request.large_owner != NULL) {
        struct request_plan *copy = NEW(struct request_plan);
        *copy = plan;
        buffer_add(&copy->tools, request.tools.data, request.tools.size);
        copy->request.tools = buffer_span(&copy->tools);
        json_incref(request.large_owner);
        kernel_request_large(kernel, "execute_request",
                             (struct message_builder){build_large_request, copy});
        return;
    }

    AUTO(buffer_free) struct buffer metadata = {0};
    AUTO(buffer_free) struct buffer content = {0};
    build_request(&plan, &metadata, &content);
    kernel_request(
        kernel, "execute_request",
        (struct message){.metadata = buffer_span(&metadata), .content = buffer_span(&content)});
}

void execute_request_send(struct kernel *kernel, const struct language *language,
                          struct execute_request request)
{
    send_request(kernel, language, request, false);
}

void execute_request_set_variables(struct kernel *kernel, const struct language *language,
                                   json_t *variables)
{
    struct execute_request request = {.code = span_of(""), .variables = variables};
    send_request(kernel, language, request, true);
}

void execute_request_set_large_variables(struct kernel *kernel, const struct language *language,
                                         json_t *variables)
{
    struct execute_request request = {
        .code = span_of(""), .variables = variables, .large_owner = variables};
    send_request(kernel, language, request, true);
}

void execute_request_restore_variables(struct kernel *kernel, const struct language *language)
{
    struct span code = span_of(language->quirks->restore_variables_code);
    send_request(kernel, language, (struct execute_request){.code = code}, true);
}
