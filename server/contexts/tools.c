#include "server/contexts/tools.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/memory.h"

enum {
    MAX_NAME_SIZE = 128,
    MAX_TOOLS = 1000,
    MAX_TOOLS_SIZE = 512 * 1024,
};

#define DIGITS "0123456789"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_" DIGITS

#define JAVASCRIPT_WORDS                                                                           \
    " arguments await break case catch class const continue debugger default delete do else enum " \
    "eval"                                                                                         \
    " export extends false finally for function globalThis if import in Infinity instanceof let "  \
    "NaN new null"                                                                                 \
    " return static super switch this throw ToolError true try typeof undefined var void while "   \
    "with yield"                                                                                   \
    " __proto__ "

/* Each list has a space before and after every word. */
static const struct reserved_words {
    const char *language;
    const char *for_all;
    const char *for_tools; /* in Bash, a builtin or a keyword would hide the command */
} reserved_words[] = {
    {"python",
     " and as assert async await break class continue def del elif else except False finally for "
     "from"
     " global if import in is lambda None nonlocal not or pass raise return ToolError True try "
     "while with"
     " yield __builtins__ __debug__ __name__ ",
     ""},
    {"javascript", JAVASCRIPT_WORDS, ""},
    {"typescript", JAVASCRIPT_WORDS, ""},
    {"bash", "",
     " alias bg bind break builtin caller case cd command compgen complete compopt continue coproc "
     "declare"
     " dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for "
     "function"
     " getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd "
     "read"
     " readarray readonly return select set shift shopt source suspend test then time times trap "
     "true type"
     " typeset ulimit umask unalias unset until wait while "},
};

/* Names. */

static bool check_name(struct span name, struct error *err)
{
    if (name.size == 0 || name.size > MAX_NAME_SIZE ||
        strspn(name.data, NAME_CHARACTERS) != name.size || strspn(name.data, DIGITS) > 0)
        return error_set(err, ERROR_MALFORMED,
                         "the name \"%.200s\" must be 1 to %d of A-Z, a-z, 0-9 and _, and not "
                         "start with a digit",
                         name.data, MAX_NAME_SIZE);
    return true;
}

static const struct reserved_words *find_reserved_words(const struct language *language)
{
    for (size_t i = 0; !language->options.is_third_party && i < COUNT_OF(reserved_words); i++)
        if (strcmp(reserved_words[i].language, language->name) == 0)
            return &reserved_words[i];
    return NULL;
}

static bool check_for_language(json_t *object, bool are_tools, const struct language *language,
                               struct error *err)
{
    if (json_object_size(object) == 0)
        return true;
    const char *field = are_tools ? "tools" : "variables";
    const struct reserved_words *words = find_reserved_words(language);
    if (words == NULL)
        return error_set(err, ERROR_INVALID,
                         "Only python, javascript, typescript and bash take %s, and this is %s",
                         field, language->name);
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        AUTO(freep) char *word = text_format(" %s ", name);
        if (strstr(words->for_all, word) != NULL ||
            (are_tools && strstr(words->for_tools, word) != NULL))
            return error_set(err, ERROR_INVALID, "%s: the name \"%s\" is reserved in %s", field,
                             name, language->name);
    }
    return true;
}

bool tools_check_language(json_t *tools, const struct language *language, struct error *err)
{
    return check_for_language(tools, true, language, err);
}

bool tools_check_globals_language(json_t *globals, const struct language *language,
                                  struct error *err)
{
    return check_for_language(globals, false, language, err);
}

bool tools_check_globals(json_t *globals, struct error *err)
{
    if (!json_is_object(globals))
        return error_set(err, ERROR_MALFORMED, "it must be an object");
    const char *name;
    json_t *value;
    json_object_foreach(globals, name, value)
        if (!check_name(span_of(name), err))
            return false;
    return true;
}

/* Sets. */

static bool has_optional_member(struct span tool, const char *name, enum scan_type type)
{
    enum scan_type found = scan_type(scan_member(tool, name));
    return found == type || found == SCAN_ABSENT || found == SCAN_NULL;
}

/* Returns the tool's JSON text, with only the members that kernels use. */
static json_t *format_tool(struct span tool)
{
    static const char *const members[] = {"name", "description", "parameters"};
    AUTO(buffer_free) struct buffer text = {0};
    emit_begin_object(&text);
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (scan_type(scan_member(tool, members[i])) > SCAN_NULL)
            emit_value_member(&text, members[i], scan_member(tool, members[i]));
    emit_end_object(&text);
    return memory_check(json_stringn_nocheck(text.data, text.size));
}

static bool add_tool(json_t *tools, struct span tool, struct error *err)
{
    if (scan_type(scan_member(tool, "name")) != SCAN_STRING)
        return error_set(err, ERROR_MALFORMED, "each tool must be an object with a name");
    AUTO(buffer_free) struct buffer decoded = {0};
    scan_decode(scan_member(tool, "name"), &decoded);
    const char *name = buffer_text(&decoded);
    if (!check_name(buffer_span(&decoded), err))
        return false;
    if (json_object_get(tools, name) != NULL)
        return error_set(err, ERROR_MALFORMED, "two tools have the name \"%s\"", name);
    if (!has_optional_member(tool, "description", SCAN_STRING))
        return error_set(err, ERROR_MALFORMED, "the description of %s must be a string", name);
    if (!has_optional_member(tool, "parameters", SCAN_OBJECT))
        return error_set(err, ERROR_MALFORMED,
                         "the parameters of %s must be an object, a JSON Schema", name);
    json_object_set_new(tools, name, format_tool(tool));
    return true;
}

bool tools_parse(struct span array, json_t **tools, struct error *err)
{
    if (scan_type(array) != SCAN_ARRAY)
        return error_set(err, ERROR_MALFORMED, "it must be an array");
    if (array.size > MAX_TOOLS_SIZE)
        return error_set(err, ERROR_TOO_LARGE, "its JSON is over %d KiB", MAX_TOOLS_SIZE / 1024);
    json_auto_t *set = memory_check(json_object());
    struct scan_cursor cursor = scan_items(array);
    for (struct span tool; scan_next_item(&cursor, &tool);)
        if (!add_tool(set, tool, err))
            return false;
    if (json_object_size(set) > MAX_TOOLS)
        return error_set(err, ERROR_TOO_LARGE, "there are over %d", MAX_TOOLS);
    *tools = json_object_size(set) > 0 ? json_incref(set) : NULL;
    return true;
}

json_t *tools_merge(json_t *others, json_t *preferred)
{
    if (others == NULL || preferred == NULL)
        return json_incref(others != NULL ? others : preferred);
    json_t *merged = memory_check(json_copy(others));
    json_object_update(merged, preferred);
    return merged;
}

void tools_emit(struct buffer *out, json_t *tools)
{
    emit_begin_array(out);
    const char *name;
    json_t *text;
    json_object_foreach(tools, name, text) {
        emit_item(out);
        buffer_add(out, json_string_value(text), json_string_length(text));
    }
    emit_end_array(out);
}
