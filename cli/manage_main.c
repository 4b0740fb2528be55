/*
 * The program cellrun-manage. `cellrun images`, `sandboxes`, `templates` and `volumes` execute it,
 * with their own name as its first argument. The gateway also runs it, to pull an image.
 */
#include "cli/command.h"
#include "cli/inventory.h"
#include "cli/manage_settings.h"
#include "gateway/storage/image_import.h"
#include "gateway/storage/state_dir.h"
#include "support/log.h"
#include "support/system.h"

#include <sys/param.h>

struct invocation {
    struct manage_settings settings;
    struct list words; /* the action, and its operands */
    char *name;        /* for images, the first operand as image_parse_name gives it */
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
    const struct command *command;
    const char *name; /* a command's first action is its default */
    size_t operand_count;

    /* Each action has one of these. */
    bool (*run)(struct invocation *invocation, struct error *err);
    bool (*list)(struct store *store, struct error *err);
    bool (*remove)(struct store *store, const char *name, struct error *err);
} actions[] = {
    {&images_command, "list", 0, .run = run_list},
    {&images_command, "import", 2, .run = run_import},
    {&images_command, "pull", 1, .run = run_pull},
    {&images_command, "remove", 1, .run = run_remove},
    {&images_command, "prune", 0, .run = run_prune},
    {&sandboxes_command, "list", 0, .list = inventory_list_sandboxes},
    {&sandboxes_command, "remove", 1, .remove = inventory_remove_sandbox},
    {&templates_command, "list", 0, .list = inventory_list_templates},
    {&templates_command, "remove", 1, .remove = inventory_remove_template},
    {&volumes_command, "list", 0, .list = inventory_list_volumes},
    {&volumes_command, "remove", 1, .remove = inventory_remove_volume},
};

/* With no words, returns the command's default action. */
static const struct action *find_action(const char *command, const struct list *words)
{
    for (const struct action *action = actions; action < actions + COUNT_OF(actions); action++) {
        bool has_words = words->count == 0 || (strcasecmp(action->name, words->items[0]) == 0 &&
                                               action->operand_count == words->count - 1);
        if (strcmp(action->command->name, command) == 0 && has_words)
            return action;
    }
    return NULL;
}

static bool run_action(const struct action *action, struct invocation *invocation,
                       struct error *err)
{
    const char *state_dir = invocation->settings.state_dir;
    if (action->remove != NULL && !store_exists(state_dir))
        return error_set(err, ERROR_NOT_FOUND, "nothing is stored in %s",
                         state_dir != NULL ? state_dir
                                           : "a state directory, since HOME is not set");
    if (action->operand_count == 0 && !store_exists(state_dir)) {
        if (state_dir != NULL && access(state_dir, F_OK) < 0)
            log_line("the state directory %s does not exist", state_dir);
        return true;
    }
    if (!store_open(state_dir, &invocation->store, err))
        return false;
    if (action->list != NULL)
        return action->list(invocation->store, err);
    if (action->remove != NULL)
        return action->remove(invocation->store, invocation->words.items[1], err);
    return action->run(invocation, err);
}

int main(int argc, char **argv)
{
    AUTO(invocation_free) struct invocation invocation = {0};
    const struct action *action = find_action(argc > 1 ? argv[1] : "", &invocation.words);
    if (action == NULL) {
        log_line("cellrun-manage is a part of cellrun, and is not meant to be run by hand");
        return EXIT_USAGE;
    }
    const struct command *command = action->command;
    struct manage_settings *settings = &invocation.settings;
    struct error err;
    if (!options_parse_all(command->options, "", argv + 2, settings, &invocation.words, &err))
        return command_usage_error(command, err.text);
    action = find_action(command->name, &invocation.words);
    if (action == NULL) {
        error_set(&err, ERROR_INVALID, "give one of %s", command->operands);
        return command_usage_error(command, err.text);
    }
    if (command == &images_command && action->operand_count > 0 &&
        !image_parse_name(invocation.words.items[1], &invocation.name, &err))
        return command_usage_error(command, err.text);

    if (settings->state_dir == NULL)
        settings->state_dir = state_dir_default_path();
    return run_action(action, &invocation, &err) ? EXIT_SUCCESS : command_failed(&err);
}
