#include "server/contexts/kernel_quirks.h"

#include <sys/param.h>

/* Each byte as `prefix` and two hex digits. */
static void add_bytes(struct buffer *code, const char *prefix, struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        buffer_printf(code, "%s%02x", prefix, (unsigned char)text.data[i]);
}

static void add_python_bytes(struct buffer *code, const char *text)
{
    buffer_add_text(code, "b'");
    add_bytes(code, "\\x", span_of(text));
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

/* Where no name of the user's can stand in for one of R's own. */
#define IN_BASE_R(code) "base::local({" code "}, base::new.env(parent = base::baseenv()))"

static void set_r_variables(struct buffer *code, json_t *variables)
{
    AUTO(buffer_free) struct buffer pairs = {0};
    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value) {
        buffer_add_text(&pairs, pairs.size > 0 ? ",'" : "'");
        add_bytes(&pairs, "\\x", span_of(name));
        buffer_add_text(&pairs, "','");
        add_bytes(&pairs, "\\x", span_of(json_string_value(value)));
        buffer_add_text(&pairs, "'");
    }
    buffer_printf(code,
                  IN_BASE_R("new <- matrix(c(%s), 2);"
                            "options(cellrun.saved = Sys.getenv(new[1, ], NA, names = TRUE));"
                            "do.call(Sys.setenv, structure(as.list(new[2, ]), names = new[1, ]))"),
                  buffer_text(&pairs));
}

/* In pieces, since a literal holds under 64 KiB. */
static void add_java_string(struct buffer *code, const char *text)
{
    const size_t piece_size = 16000;
    size_t size = strlen(text);
    buffer_add_text(code, "java.net.URLDecoder.decode(java.lang.String.join(\"\"");
    for (size_t done = 0; done < size; done += piece_size) {
        buffer_add_text(code, ",\"");
        add_bytes(code, "%", (struct span){text + done, MIN(piece_size, size - done)});
        buffer_add_text(code, "\"");
    }
    buffer_add_text(code, "),\"UTF-8\")");
}

/* A JVM cannot change its environment, so they become system properties. */
static void set_java_variables(struct buffer *code, json_t *variables)
{
    buffer_add_text(code, "var cellrun$saved = new java.util.HashMap<String, String>();\n{");
    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value) {
        buffer_add_text(code, "{var name = ");
        add_java_string(code, name);
        buffer_add_text(code, "; cellrun$saved.put(name, java.lang.System.setProperty(name, ");
        add_java_string(code, json_string_value(value));
        buffer_add_text(code, "));}");
    }
    buffer_add_text(code, "}");
}

static const struct dialect dialects[] = {
    {
        .language = "python",
        .end_of_input = "\x04",
        .set_variables = set_python_variables,
        .restore_variables = "__import__('builtins').exec('import os, sys\\n"
                             "for name, old in vars(sys).pop(\"_cellrun_saved\", {}).items():\\n"
                             " os.environb.pop(name, None)\\n"
                             " if old is not None: os.environb[name] = old', {})",
    },
    {
        .language = "r",
        .refuses_crlf = true,
        .set_variables = set_r_variables,
        .restore_variables =
            IN_BASE_R("old <- options(cellrun.saved = NULL)$cellrun.saved;"
                      "Sys.unsetenv(names(old));"
                      "if (!all(is.na(old))) do.call(Sys.setenv, as.list(old[!is.na(old)]))"),
    },
    {
        .language = "java",
        .vague_error = "CompilationException",
        .set_variables = set_java_variables,
        .restore_variables = "cellrun$saved.forEach((name, old) -> {"
                             "if (old == null) java.lang.System.clearProperty(name);"
                             "else java.lang.System.setProperty(name, old);});",
    },
};

const struct dialect *dialect_find(const char *language)
{
    for (size_t i = 0; i < COUNT_OF(dialects); i++)
        if (strcmp(dialects[i].language, language) == 0)
            return &dialects[i];
    return NULL;
}
