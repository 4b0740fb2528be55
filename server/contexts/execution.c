#include "server/contexts/execution.h"

#include "protocol/emit.h"
#include "support/memory.h"

/* Appends our extension to the request's metadata, which carries variables and stdin. */
static void emit_metadata(struct buffer *out, struct execution execution, bool silent)
{
    emit_begin_object(out);
    emit_key(out, "cellrun_variables");
    emit_begin_object(out);
    const char *name;
    json_t *value;
    json_object_foreach(execution.variables, name, value)
        emit_text_member(out, name, json_string_value(value));
    emit_end_object(out);

    /* This asks the kernel to keep the variables after the request, rather than restore them. */
    emit_bool_member(out, "cellrun_variables_last", silent);
    emit_string_member(out, "cellrun_stdin",
                       execution.input.size > 0 ? execution.input : span_of(""));
    emit_end_object(out);
}

static void emit_content(struct buffer *out, struct execution execution, bool silent)
{
    emit_begin_object(out);
    emit_bool_member(out, "silent", silent);
    emit_bool_member(out, "store_history", !silent);
    emit_value_member(out, "user_expressions", span_of("{}"));
    emit_bool_member(out, "allow_stdin", execution.allow_stdin);
    emit_bool_member(out, "stop_on_error", false);
    emit_string_member(out, "code", execution.code);
    emit_end_object(out);
}

/* All that is needed to build a request, on any thread. */
struct request_plan {
    struct execution execution;
    bool silent;
    const struct kernel_quirks *quirks; /* NULL for our own kernels, and for unknown languages */
};

static void build_request(const struct request_plan *plan, struct buffer *metadata,
                          struct buffer *content)
{
    struct execution execution = plan->execution;
    const struct kernel_quirks *quirks = plan->quirks;
    AUTO(buffer_free) struct buffer code = {0};
    if (quirks != NULL && execution.variables != NULL) {
        quirks->write_set_variables(&code, execution.variables);
        execution = (struct execution){.code = buffer_span(&code)};
    } else if (quirks != NULL && quirks->rejects_crlf) {
        buffer_add_lines(&code, execution.code);
        execution.code = buffer_span(&code);
    }

    if (execution.variables != NULL || execution.input.size > 0)
        emit_metadata(metadata, execution, plan->silent);
    emit_content(content, execution, plan->silent);
}

/* A message_builder, whose `arg` is a request_plan. */
static void build_large_request(void *arg, struct buffer *metadata, struct buffer *content)
{
    AUTO(freep) struct request_plan *plan = arg;
    build_request(plan, metadata, content);
    json_decref(plan->execution.large_owner);
}

static void send_request(struct kernel *kernel, const struct language *language,
                         struct execution execution, bool silent)
{
    const struct request_plan plan = {execution, silent, language->quirks};
    if (execution.large_owner != NULL) {
        struct request_plan *copy = NEW(struct request_plan);
        *copy = plan;
        json_incref(execution.large_owner);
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

void execution_run(struct kernel *kernel, const struct language *language,
                   struct execution execution)
{
    send_request(kernel, language, execution, false);
}

void execution_set_variables(struct kernel *kernel, const struct language *language,
                             json_t *variables)
{
    struct execution execution = {.code = span_of(""), .variables = variables};
    send_request(kernel, language, execution, true);
}

void execution_set_large_variables(struct kernel *kernel, const struct language *language,
                                   json_t *variables)
{
    struct execution execution = {
        .code = span_of(""), .variables = variables, .large_owner = variables};
    send_request(kernel, language, execution, true);
}

void execution_restore_variables(struct kernel *kernel, const struct language *language)
{
    struct span code = span_of(language->quirks->restore_variables_code);
    send_request(kernel, language, (struct execution){.code = code}, true);
}
