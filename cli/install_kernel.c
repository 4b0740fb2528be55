/*
 * `cellrun install-kernel`: writes a kernelspec for one of cellrun's own kernels, so that Jupyter's
 * tools can start that kernel without the server.
 */
#include "cli/command.h"
#include "protocol/catalog.h"
#include "server/contexts/language.h"
#include "support/memory.h"
#include "support/system.h"

struct settings {
    char *language;
    char *name;
    char *prefix;
    char *python;
    char *node;
};

static bool parse_name(const char *text, void *field, struct error *err)
{
    char *name = text_normalize(text);
    *(char **)field = name;
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-");
    if (size == 0 || name[size] != '\0' || name[0] == '.')
        return error_set(err, ERROR_INVALID,
                         "Jupyter allows only ASCII letters, digits and . _ - in a name");
    return true;
}

static bool parse_language(const char *text, void *field, struct error *err)
{
    *(char **)field = language_canonical_name(text);
    return true;
}

static const struct option_row options[] = {
    {"language", "NAME", "python", "python, javascript, typescript or bash.", parse_language,
     offsetof(struct settings, language)},
    {"name", "NAME", NULL, "The kernelspec's name. Default: cellrun, or else cellrun-LANGUAGE.",
     parse_name, offsetof(struct settings, name)},
    {"prefix", "DIRECTORY", NULL,
     "Install into this environment, such as a venv. Default: for the current user.",
     option_parse_directory, offsetof(struct settings, prefix)},
    INTERPRETER_OPTIONS(struct settings),
    {0},
};

static void settings_free(struct settings *settings)
{
    free(settings->language);
    free(settings->name);
    free(settings->node);
    free(settings->prefix);
    free(settings->python);
}

/* Returns the kernelspec's name for when --name is not given. The caller frees it. */
static char *default_kernelspec_name(const char *language)
{
    if (strcmp(language, DEFAULT_LANGUAGE) == 0)
        return text_copy("cellrun");
    return text_format("cellrun-%s", language);
}

/* Writes the kernelspec. Fills in the defaults that *settings lacks on the way. */
static bool install(struct settings *settings, struct error *err)
{
    AUTO(freep) char *kernels_directory = NULL;
    if (settings->prefix != NULL)
        kernels_directory = catalog_prefix_directory(settings->prefix);
    else
        kernels_directory = catalog_user_directory();
    if (kernels_directory == NULL)
        return error_set(err, ERROR_INVALID, "HOME is not set; give --prefix");

    if (settings->python == NULL)
        settings->python = system_default_python();
    const struct installation installation = {.python = settings->python, .node = settings->node};
    AUTO(language_free) struct language language = {0};
    if (!language_find(settings->language, installation, &language, err))
        return false;
    if (language.options.is_third_party)
        return error_set(err, ERROR_INVALID, "%s has a kernelspec of its own", language.name);

    if (settings->name == NULL)
        settings->name = default_kernelspec_name(language.name);
    AUTO(freep) char *directory = text_format("%s/%s", kernels_directory, settings->name);
    AUTO(freep) char *display_name = text_format("cellrun (%s)", language.name);
    if (!kernelspec_save(&language.spec, display_name, directory, err))
        return false;
    printf("installed the kernel %s in %s\n", settings->name, directory);
    return true;
}

static int run(char **arguments)
{
    AUTO(settings_free) struct settings settings = {0};
    struct error err;
    if (!options_parse(options, arguments, &settings, &err))
        return command_usage_error(&install_kernel_command, err.text);
    if (!install(&settings, &err))
        return command_failed(&err);
    return EXIT_SUCCESS;
}

const struct command install_kernel_command = {
    .name = "install-kernel",
    .summary = "register one of our kernels, for jupyter console, nbconvert and notebooks.",
    .options = options,
    .run = run,
};
