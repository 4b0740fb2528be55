#include "server/contexts/kernel_quirks.h"

#include <sys/param.h>

/* Appends each byte of `text` as `prefix` followed by two hex digits. */
static void add_hex_escapes(struct buffer *code, const char *prefix, struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        buffer_printf(code, "%s%02x", prefix, (unsigned char)text.data[i]);
}

static void add_python_bytes(struct buffer *code, const char *text)
{
    buffer_add_text(code, "b'");
    add_hex_escapes(code, "\\x", span_of(text));
    buffer_add_text(code, "'");
}

/*
 * Appends Python code that sets the variables. This code and the code that restores them both run
 * under exec with their own globals, so they neither read nor change the user's names.
 */
static void write_python_variables(struct buffer *code, json_t *variables)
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

/* Runs R code in a new environment, where the user's names cannot shadow R's base functions. */
#define IN_BASE_R(code) "base::local({" code "}, base::new.env(parent = base::baseenv()))"

static void write_r_variables(struct buffer *code, json_t *variables)
{
    AUTO(buffer_free) struct buffer pairs = {0};
    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value) {
        buffer_add_text(&pairs, pairs.size > 0 ? ",'" : "'");
        add_hex_escapes(&pairs, "\\x", span_of(name));
        buffer_add_text(&pairs, "','");
        add_hex_escapes(&pairs, "\\x", span_of(json_string_value(value)));
        buffer_add_text(&pairs, "'");
    }
    buffer_printf(code,
                  IN_BASE_R("new <- matrix(c(%s), 2);"
                            "options(cellrun.saved = Sys.getenv(new[1, ], NA, names = TRUE));"
                            "do.call(Sys.setenv, structure(as.list(new[2, ]), names = new[1, ]))"),
                  buffer_text(&pairs));
}

/* Appends a Java expression for a string. It joins pieces, since a literal must be under 64 KiB. */
static void add_java_string(struct buffer *code, const char *text)
{
    const size_t piece_size = 16000;
    size_t size = strlen(text);
    buffer_add_text(code, "java.net.URLDecoder.decode(java.lang.String.join(\"\"");
    for (size_t done = 0; done < size; done += piece_size) {
        buffer_add_text(code, ",\"");
        struct span piece = {.data = text + done, .size = MIN(piece_size, size - done)};
        add_hex_escapes(code, "%", piece);
        buffer_add_text(code, "\"");
    }
    buffer_add_text(code, "),\"UTF-8\")");
}

/* Appends Java code that sets system properties, because a JVM cannot change its environment. */
static void write_java_variables(struct buffer *code, json_t *variables)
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

static const struct kernel_quirks quirks_table[] = {
    {
        .language = "python",
        .end_of_input = "\x04",
        .write_set_variables = write_python_variables,
        .restore_variables_code =
            "__import__('builtins').exec('import os, sys\\n"
            "for name, old in vars(sys).pop(\"_cellrun_saved\", {}).items():\\n"
            " os.environb.pop(name, None)\\n"
            " if old is not None: os.environb[name] = old', {})",
    },
    {
        .language = "r",
        .rejects_crlf = true,
        .write_set_variables = write_r_variables,
        .restore_variables_code =
            IN_BASE_R("old <- options(cellrun.saved = NULL)$cellrun.saved;"
                      "Sys.unsetenv(names(old));"
                      "if (!all(is.na(old))) do.call(Sys.setenv, as.list(old[!is.na(old)]))"),
    },
    {
        .language = "java",
        .vague_error_name = "CompilationException",
        .write_set_variables = write_java_variables,
        .restore_variables_code = "cellrun$saved.forEach((name, old) -> {"
                                  "if (old == null) java.lang.System.clearProperty(name);"
                                  "else java.lang.System.setProperty(name, old);});",
    },
};

const struct kernel_quirks *kernel_quirks_find(const char *language)
{
    for (size_t i = 0; i < COUNT_OF(quirks_table); i++)
        if (strcmp(quirks_table[i].language, language) == 0)
            return &quirks_table[i];
    return NULL;
}
