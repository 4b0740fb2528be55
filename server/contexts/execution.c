#include "server/contexts/execution.h"

#include "protocol/emit.h"

static void send_request(struct kernel *kernel, struct execution execution, bool silent)
{
    AUTO(freep) char *variables = json_dumps(execution.variables, JSON_COMPACT);
    AUTO(buffer_free) struct buffer metadata = {0};
    if (variables != NULL || execution.input.size > 0) {
        buffer_printf(&metadata,
                      "{\"cellrun_variables\":%s,\"cellrun_variables_last\":%s,\"cellrun_stdin\":",
                      variables != NULL ? variables : "{}", emit_flag(silent));
        emit_string(&metadata, execution.input.size > 0 ? execution.input : span_of(""));
        buffer_add_text(&metadata, "}");
    }

    AUTO(buffer_free) struct buffer content = {0};
    buffer_printf(&content,
                  "{\"silent\":%s,\"store_history\":%s,\"user_expressions\":{},"
                  "\"allow_stdin\":%s,\"stop_on_error\":false,\"code\":",
                  emit_flag(silent), emit_flag(!silent), emit_flag(execution.may_ask));
    emit_string(&content, execution.code);
    buffer_add_text(&content, "}");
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
    AUTO(buffer_free) struct buffer code = {0};
    bool as_code = language->options.is_stock;
    if (as_code)
        language->dialect->set_variables(&code, variables);
    send_request(
        kernel,
        (struct execution){.code = buffer_span(&code), .variables = as_code ? NULL : variables},
        true);
}

void execution_restore_variables(struct kernel *kernel, const struct language *language)
{
    send_request(kernel, (struct execution){.code = span_of(language->dialect->restore_variables)},
                 true);
}
