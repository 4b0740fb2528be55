/* The program cellrun-images, which `cellrun images` executes, and the gateway runs to pull. */
#include "cli/command.h"
#include "cli/images_settings.h"
#include "gateway/storage/image_import.h"
#include "gateway/storage/state_dir.h"
#include "support/system.h"

#include <sys/param.h>

struct invocation {
    struct images_settings settings;
    struct list words; /* the action, and its operands */
    char *name;        /* the first operand, as image_parse_name gives it */
    struct store *store;
};

static void invocation_free(struct invocation *invocation)
{
    store_closep(&invocation->store);
    free(invocation->settings.state_dir);
    list_free(&invocation->words);
    free(invocation->name);
}

static bool collect_layers(struct invocation *invocation, struct error *err)
{
    return layers_collect(invocation->store, &(size_t){0}, err);
}

static bool run_import(struct invocation *invocation, struct error *err)
{
    const char *typed = invocation->words.items[2];
    AUTO(freep) char *source = typed[0] == '~' ? system_expand_path(typed, ".") : strdup(typed);
    return image_import(invocation->store, invocation->name, source,
                        invocation->settings.max_image_mb, err) &&
           collect_layers(invocation, err);
}

static bool run_pull(struct invocation *invocation, struct error *err)
{
    return image_pull(invocation->store, invocation->name, invocation->settings.max_image_mb,
                      err) &&
           collect_layers(invocation, err);
}

static bool run_remove(struct invocation *invocation, struct error *err)
{
    return image_remove(invocation->store, invocation->name, err) &&
           collect_layers(invocation, err);
}

static bool run_list(struct invocation *invocation, struct error *err)
{
    AUTO(list_free) struct list columns = {0};
    if (!images_list(invocation->store, &columns, err))
        return false;
    int width = 0;
    for (size_t i = 0; i < columns.count; i += 3)
        width = MAX(width, (int)strlen(columns.items[i]));
    for (size_t i = 0; i < columns.count; i += 3)
        printf("%-*s  %6s MB  %s\n", width, columns.items[i], columns.items[i + 1],
               columns.items[i + 2]);
    return true;
}

static bool run_prune(struct invocation *invocation, struct error *err)
{
    size_t count;
    if (!images_prune(invocation->store, &count, err))
        return false;
    printf("removed %zu layer%s\n", count, count == 1 ? "" : "s");
    return true;
}

static const struct action {
    const char *name;
    size_t operand_count;
    bool (*run)(struct invocation *invocation, struct error *err);
} actions[] = {
    {"list", 0, run_list},     {"import", 2, run_import}, {"pull", 1, run_pull},
    {"remove", 1, run_remove}, {"prune", 0, run_prune},
};

static const struct action *find_action(const struct list *words)
{
    if (words->count == 0)
        return &actions[0];
    for (const struct action *action = actions; action < actions + COUNT_OF(actions); action++)
        if (strcasecmp(action->name, words->items[0]) == 0 &&
            action->operand_count == words->count - 1)
            return action;
    return NULL;
}

int main(int argc, char **argv)
{
    AUTO(invocation_free) struct invocation invocation = {0};
    struct images_settings *settings = &invocation.settings;
    struct error err;
    if (!options_parse_all(images_options, "", argv + 1, settings, &invocation.words, &err))
        return command_usage_error(&images_command, err.text);
    const struct action *action = find_action(&invocation.words);
    if (action == NULL)
        return command_usage_error(
            &images_command, "give list, prune, import NAME SOURCE, pull REFERENCE or remove NAME");
    if (action->operand_count > 0 &&
        !image_parse_name(invocation.words.items[1], &invocation.name, &err))
        return command_usage_error(&images_command, err.text);

    if (settings->state_dir == NULL)
        settings->state_dir = state_dir_default_path();
    if (action->operand_count == 0 && !store_exists(settings->state_dir))
        return EXIT_SUCCESS;
    if (!store_open(settings->state_dir, &invocation.store, &err) ||
        !action->run(&invocation, &err))
        return command_failed(&err);
    return EXIT_SUCCESS;
}
