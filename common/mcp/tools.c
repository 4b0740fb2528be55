#include "common/mcp/tools.h"

#include "protocol/document.h"
#include "protocol/emit.h"

enum parameter_type {
    PARAMETER_NAME, /* a string without NUL */
    PARAMETER_TEXT,
    PARAMETER_NUMBER, /* not negative */
    PARAMETER_FLAG,
};

struct parameter {
    const char *name;
    enum parameter_type type;
    bool is_required;
    const char *description;
};

static const struct parameter code = {"code", PARAMETER_TEXT, true, "The code to run."};
static const struct parameter command = {"command", PARAMETER_TEXT, true,
                                         "The command, or a whole script."};
static const struct parameter language = {"language", PARAMETER_NAME, false,
                                          "python (the default), javascript, typescript or bash."};
static const struct parameter context = {
    "context", PARAMETER_NAME, false,
    "Leave this out for the usual interpreter. Any new name starts a separate one, which runs in "
    "parallel and has its own variables."};
static const struct parameter wait_seconds = {
    "wait_seconds", PARAMETER_NUMBER, false,
    "How long to wait before returning the output so far. Default: 45."};
static const struct parameter execution = {"execution", PARAMETER_NAME, true,
                                           "The id that an unfinished call has returned."};
static const struct parameter interrupt = {"interrupt", PARAMETER_FLAG, false,
                                           "Stop the code first, as Ctrl-C would."};
static const struct parameter path = {
    "path", PARAMETER_NAME, true, "An absolute path, or one from the directory where code starts."};
static const struct parameter offset = {"offset", PARAMETER_NUMBER, false,
                                        "The byte to start from. Default: 0."};
static const struct parameter content = {"content", PARAMETER_TEXT, true, "The file's whole text."};
static const struct parameter checkpoint_name = {"name", PARAMETER_NAME, false,
                                                 "The checkpoint's name. Default: latest."};
static const struct parameter python_context = {"context", PARAMETER_NAME, false,
                                                "The interpreter, as in run_code."};
static const struct parameter sandbox = {
    MCP_SANDBOX_ARGUMENT, PARAMETER_NAME, false,
    "If an earlier result has named a sandbox, give its id to keep your variables and files. "
    "Otherwise leave this out."
    " A sandbox ends after it has been unused for some time, by default 30 minutes."};

static const struct tool {
    const char *name;
    bool is_read_only;
    const struct parameter *parameters[5]; /* ends with NULL */
    const char *description;
} tools[MCP_TOOL_COUNT] = {
    [MCP_RUN_CODE] = {"run_code",
                      false,
                      {&code, &language, &context, &wait_seconds},
                      "Runs code in an interpreter that keeps its variables, imports and files "
                      "from call to call, like a notebook."
                      " Returns what the code printed, the value of its last expression, and any "
                      "figures as images. Top-level await works."
                      " Long output is shortened, and saved to a file. Code that takes long goes "
                      "on running, and you get an id for the tool wait."},
    [MCP_RUN_COMMAND] = {"run_command",
                         false,
                         {&command, &context, &wait_seconds},
                         "Runs a command in Bash, on the same files as run_code. The directory and "
                         "the variables last from call to call. It has no"
                         " terminal and no input. Use it for pip install and the like. End a "
                         "server's command with & so that it runs in the background."},
    [MCP_WAIT] = {"wait",
                  false,
                  {&execution, &interrupt, &wait_seconds},
                  "Waits for code or a command that was still running, or stops it. Returns its "
                  "output since the last call."},
    [MCP_READ_FILE] =
        {"read_file",
         true,
         {&path, &offset},
         "Returns up to 20,000 bytes of a text file, or a PNG or JPEG file as an image."},
    [MCP_WRITE_FILE] = {"write_file",
                        false,
                        {&path, &content},
                        "Creates or replaces a text file, and makes any missing directories."},
    [MCP_CHECKPOINT] = {"checkpoint",
                        false,
                        {&checkpoint_name, &python_context},
                        "Saves Python's variables, functions and imports under a name, so that "
                        "restore can return to them after an experiment."
                        " Files are not part of a checkpoint."},
    [MCP_RESTORE] =
        {"restore",
         false,
         {&checkpoint_name, &python_context},
         "Replaces Python's state with a checkpoint, and stops any Python code that is running. "
         "Files stay as they are."
         " A checkpoint can be restored any number of times, also into another context."},
};

static const struct {
    const char *in_schema;
    const char *in_errors;
} type_names[] = {
    [PARAMETER_NAME] = {"string", "a string without NUL"},
    [PARAMETER_TEXT] = {"string", "a string"},
    [PARAMETER_NUMBER] = {"number", "a number from 0 up"},
    [PARAMETER_FLAG] = {"boolean", "true or false"},
};

const char *mcp_tool_name(enum mcp_tool tool)
{
    return tools[tool].name;
}

bool mcp_tool_find(const char *name, enum mcp_tool *tool)
{
    for (*tool = 0; *tool < MCP_TOOL_COUNT; (*tool)++)
        if (strcmp(tools[*tool].name, name) == 0)
            return true;
    return false;
}

/* Listing. */

static void emit_property(struct buffer *out, const struct parameter *parameter)
{
    emit_key(out, parameter->name);
    emit_begin_object(out);
    emit_text_member(out, "type", type_names[parameter->type].in_schema);
    emit_text_member(out, "description", parameter->description);
    emit_end_object(out);
}

static void emit_schema(struct buffer *out, const struct tool *tool, bool has_sandboxes)
{
    emit_begin_object(out);
    emit_text_member(out, "type", "object");
    emit_key(out, "properties");
    emit_begin_object(out);
    for (const struct parameter *const *each = tool->parameters; *each != NULL; each++)
        emit_property(out, *each);
    if (has_sandboxes)
        emit_property(out, &sandbox);
    emit_end_object(out);
    emit_key(out, "required");
    emit_begin_array(out);
    for (const struct parameter *const *each = tool->parameters;
         *each != NULL && (*each)->is_required; each++) {
        emit_item(out);
        emit_string(out, span_of((*each)->name));
    }
    emit_end_array(out);
    emit_end_object(out);
}

void mcp_tools_emit(struct buffer *out, bool has_sandboxes)
{
    emit_begin_array(out);
    for (const struct tool *tool = tools; tool < tools + MCP_TOOL_COUNT; tool++) {
        emit_item(out);
        emit_begin_object(out);
        emit_text_member(out, "name", tool->name);
        emit_text_member(out, "description", tool->description);
        emit_key(out, "inputSchema");
        emit_schema(out, tool, has_sandboxes);
        emit_key(out, "annotations");
        emit_begin_object(out);
        emit_bool_member(out, "readOnlyHint", tool->is_read_only);
        emit_end_object(out);
        emit_end_object(out);
    }
    emit_end_array(out);
}

/* Checking. */

static const struct parameter *find_parameter(const struct tool *tool, const char *name,
                                              bool has_sandboxes)
{
    for (const struct parameter *const *each = tool->parameters; *each != NULL; each++)
        if (strcmp((*each)->name, name) == 0)
            return *each;
    return has_sandboxes && strcmp(name, sandbox.name) == 0 ? &sandbox : NULL;
}

static bool has_type(const json_t *value, enum parameter_type type)
{
    if (type == PARAMETER_NUMBER)
        return json_is_number(value) && json_number_value(value) >= 0;
    if (type == PARAMETER_FLAG)
        return json_is_boolean(value);
    return type == PARAMETER_TEXT ? json_is_string(value) : document_text(value) != NULL;
}

bool mcp_tool_check(enum mcp_tool id, json_t *arguments, bool has_sandboxes, struct error *err)
{
    const struct tool *tool = &tools[id];
    const char *name;
    json_t *value;
    json_object_foreach(arguments, name, value) {
        const struct parameter *parameter = find_parameter(tool, name, has_sandboxes);
        if (parameter == NULL)
            return error_set(err, ERROR_MALFORMED, "%s has no argument \"%.100s\"", tool->name,
                             name);
        if (!json_is_null(value) && !has_type(value, parameter->type))
            return error_set(err, ERROR_MALFORMED, "%s must be %s", name,
                             type_names[parameter->type].in_errors);
    }
    for (const struct parameter *const *each = tool->parameters; *each != NULL; each++)
        if ((*each)->is_required && !json_is_string(json_object_get(arguments, (*each)->name)))
            return error_set(err, ERROR_MALFORMED, "%s needs the argument %s", tool->name,
                             (*each)->name);
    return true;
}
