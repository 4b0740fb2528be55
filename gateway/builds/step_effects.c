#include "gateway/builds/step_effects.h"

#include "gateway/templates/image_template.h"
#include "gateway/templates/variables.h"
#include "support/memory.h"
#include "support/system.h"

#include <sodium.h>

enum {
    MAX_DESCRIPTION_SIZE = 300
};

static const char *config_text(const struct sandbox_template *template, const char *name,
                               const char *fallback)
{
    const char *text = json_string_value(json_object_get(template->config, name));
    return text != NULL ? text : fallback;
}

/* Returns a new object with the image's variables, and the current user's USER and HOME. */
static json_t *make_known_variables(const struct sandbox_template *template)
{
    const char *user = config_text(template, "user", "user");
    json_t *known = image_template_environment(template, template->config);
    json_object_set_new(known, "USER", json_string(user));
    json_object_set_new(known, "HOME",
                        json_sprintf("%s%s", strcmp(user, "root") == 0 ? "/" : "/home/", user));
    return known;
}

/* As in E2B, a value sees the image's variables, and not those of earlier ENV steps. */
static void apply_env(const struct list *args, struct sandbox_template *template)
{
    json_auto_t *known = make_known_variables(template);
    json_t *earlier = json_object_get(template->config, "build_variables");
    json_t *variables = earlier != NULL ? json_copy(earlier) : json_object();
    for (size_t i = 0; i < args->count; i += 2) {
        AUTO(freep) char *value = variables_expand(args->items[i + 1], known, false);
        json_object_set_new(variables, args->items[i], json_string(value));
    }
    json_object_set_new(template->config, "build_variables", variables);
}

void step_apply(const struct build_step *step, struct sandbox_template *template)
{
    if (step->type == STEP_ENV)
        apply_env(&step->args, template);
    else if (step->type == STEP_WORKDIR)
        json_object_set_new(template->config, "workdir", json_string(step->args.items[0]));
    else if (step->type == STEP_USER)
        json_object_set_new(template->config, "user", json_string(step->args.items[0]));
}

/* Expands a leading ~, and each $NAME that the image or an ENV step has set. */
static void expand_path(char **path, const struct sandbox_template *template)
{
    json_auto_t *known = make_known_variables(template);
    json_object_update(known, json_object_get(template->config, "build_variables"));
    bool starts_at_home = strcmp(*path, "~") == 0 || text_starts_with(*path, "~/");
    AUTO(freep) char *given = starts_at_home ? text_format("$HOME%s", *path + 1) : text_copy(*path);
    free(*path);
    *path = variables_expand(given, known, true);
}

void step_resolve(struct build_step *step, const struct sandbox_template *template)
{
    if (step->type == STEP_COPY)
        expand_path(&step->args.items[1], template);
    if (step->type != STEP_WORKDIR)
        return;
    expand_path(&step->args.items[0], template);
    AUTO(freep) char *given = step->args.items[0];
    step->args.items[0] = system_absolute_path(given, config_text(template, "workdir", "/"));
}

char *step_cache_key(const struct sandbox_template *template, const char *action,
                     const struct build_step *step)
{
    json_auto_t *inputs = json_pack("[s O s s?]", layer_id(&template->layer), template->config,
                                    action, step != NULL ? step->files_hash : NULL);
    for (size_t i = 0; step != NULL && i < step->args.count; i++)
        json_array_append_new(inputs, json_string(step->args.items[i]));
    for (size_t i = 0; i < template->variables.count; i++)
        json_array_append_new(inputs, json_pack("{ss}", "env", template->variables.items[i]));
    AUTO(freep) char *text = memory_check(json_dumps(inputs, JSON_COMPACT | JSON_SORT_KEYS));

    unsigned char hash[crypto_generichash_BYTES];
    char digits[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)text, strlen(text), NULL, 0);
    return text_copy(sodium_bin2hex(digits, sizeof digits, hash, sizeof hash));
}

/* An ENV's values are left out, because they may be secrets. */
char *step_describe(const struct build_step *step)
{
    AUTO(buffer_free) struct buffer text = {0};
    buffer_add_text(&text, step_type_name(step->type));
    size_t shown_count = step->type == STEP_RUN ? 1 : step->args.count;
    for (size_t i = 0; i < shown_count; i += step->type == STEP_ENV ? 2 : 1)
        if (step->args.items[i][0] != '\0')
            buffer_printf(&text, " %s", step->args.items[i]);
    return text_format("%.*s%s", MAX_DESCRIPTION_SIZE, buffer_text(&text),
                       text.size > MAX_DESCRIPTION_SIZE ? "..." : "");
}
