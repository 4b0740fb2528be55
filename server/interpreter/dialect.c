#include "server/interpreter/dialect.h"

static void add_python_bytes(struct buffer *code, const char *text)
{
    buffer_add_text(code, "b'");
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++)
        buffer_printf(code, "\\x%02x", *at);
    buffer_add_text(code, "'");
}

/* Both pieces run under exec with globals of their own, so the user's names are left alone. */
static void set_python_variables(struct buffer *code, json_t *variables)
{
    buffer_add_text(code, "__import__('builtins').exec('import os, sys\\n"
                          "sys._cellrun_saved = {name: os.environb.get(name) for name in new}\\n"
                          "os.environb.update(new)', {'new': {");
    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value) {
        add_python_bytes(code, name);
        buffer_add_text(code, ":");
        add_python_bytes(code, json_string_value(value));
        buffer_add_text(code, ",");
    }
    buffer_add_text(code, "}})");
}

static const struct dialect dialects[] = {
    {
        .language = "python",
        .set_variables = set_python_variables,
        .restore_variables = "__import__('builtins').exec('import os, sys\\n"
                             "for name, old in vars(sys).pop(\"_cellrun_saved\", {}).items():\\n"
                             " os.environb.pop(name, None)\\n"
                             " if old is not None: os.environb[name] = old', {})",
    },
};

const struct dialect *dialect_find(const char *language)
{
    for (size_t i = 0; i < COUNT_OF(dialects); i++)
        if (strcmp(dialects[i].language, language) == 0)
            return &dialects[i];
    return NULL;
}
