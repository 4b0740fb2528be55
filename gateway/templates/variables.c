#include "gateway/templates/variables.h"

#include "support/buffer.h"
#include "support/memory.h"

#include <ctype.h>

/*
 * Returns the size of the $NAME or ${NAME} at the start of `text`, and sets *name. Returns 0 if
 * there is none.
 */
static size_t parse_reference(const char *text, struct span *name)
{
    if (text[0] != '$')
        return 0;
    bool has_braces = text[1] == '{';
    *name = (struct span){text + (has_braces ? 2 : 1), 0};
    while (isalnum((unsigned char)name->data[name->size]) || name->data[name->size] == '_')
        name->size++;
    if (name->size == 0 || isdigit((unsigned char)name->data[0]) ||
        (has_braces && name->data[name->size] != '}'))
        return 0;
    return name->size + (has_braces ? 3 : 1);
}

char *variables_expand(const char *text, const json_t *values, bool keeps_unknown)
{
    struct buffer expanded = {0};
    while (*text != '\0') {
        struct span name;
        size_t size = parse_reference(text, &name);
        const char *value =
            size > 0 ? json_string_value(json_object_getn(values, name.data, name.size)) : NULL;
        if (value != NULL)
            buffer_add_text(&expanded, value);
        else if (size == 0 || keeps_unknown)
            buffer_add(&expanded, text, size > 0 ? size : 1);
        text += size > 0 ? size : 1;
    }
    return buffer_text(&expanded);
}

void variables_add_with_path(struct list *variables, const struct list *envs,
                             const char *search_path)
{
    json_auto_t *values = json_object();
    json_object_set_new(values, "PATH", json_string_nocheck(search_path));
    for (size_t i = 0; i < envs->count; i++)
        list_add(variables, variables_expand(envs->items[i], values, true));
}
