#include "server/contexts/execution.h"

#include "protocol/emit.h"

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

static void send_request(struct kernel *kernel, struct execution execution, bool silent)
{
    AUTO(buffer_free) struct buffer metadata = {0};
    if (execution.variables != NULL || execution.input.size > 0)
        emit_metadata(&metadata, execution, silent);

    AUTO(buffer_free) struct buffer content = {0};
    emit_content(&content, execution, silent);
    kernel_request(
        kernel, "execute_request",
        (struct message){.metadata = buffer_span(&metadata), .content = buffer_span(&content)});
}

void execution_run(struct kernel *kernel, struct execution execution)
{
    send_request(kernel, execution, false);
}

void execution_set_variables(struct kernel *kernel, const struct language *language,
                             json_t *variables)
{
    if (language->options.is_third_party) {
        AUTO(buffer_free) struct buffer code = {0};
        language->quirks->write_set_variables(&code, variables);
        send_request(kernel, (struct execution){.code = buffer_span(&code)}, true);
    } else {
        send_request(kernel, (struct execution){.code = span_of(""), .variables = variables}, true);
    }
}

void execution_restore_variables(struct kernel *kernel, const struct language *language)
{
    struct span code = span_of(language->quirks->restore_variables_code);
    send_request(kernel, (struct execution){.code = code}, true);
}
