/* cellrun install-kernel: registers our Python kernel with Jupyter. */
#include "protocol/catalog.h"
#include "server/cli/command.h"
#include "server/pool/python.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

struct settings {
    char *name;
    char *prefix;
    char *python;
};

static bool parse_name(const char *text, void *field, struct error *err)
{
    char *name = *(char **)field = text_fold(text);
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-");
    if (size == 0 || name[size] != '\0' || name[0] == '.')
        return error_set(err, ERROR_INVALID,
                         "Jupyter allows only ASCII letters, digits and . _ - in a name");
    return true;
}

static const struct option_row options[] = {
    {"name", "NAME", "cellrun", "The kernelspec's name.", parse_name,
     offsetof(struct settings, name)},
    {"prefix", "DIRECTORY", NULL,
     "Install into this environment, such as a venv. Default: for the current user.",
     option_parse_directory, offsetof(struct settings, prefix)},
    {"python", "PATH", NULL, "The Python that the kernel serves. Default: as for serve.",
     option_parse_program, offsetof(struct settings, python)},
    {0},
};

static void settings_free(struct settings *settings)
{
    free(settings->name);
    free(settings->prefix);
    free(settings->python);
}

static bool install(const struct settings *settings, struct error *err)
{
    AUTO(freep)
    char *kernels = settings->prefix != NULL ? catalog_prefix_directory(settings->prefix)
                                             : catalog_user_directory();
    if (kernels == NULL)
        return error_set(err, ERROR_INVALID, "HOME is not set; give --prefix");

    AUTO(freep) char *directory = text_format("%s/%s", kernels, settings->name);
    AUTO(freep)
    char *python = settings->python ? text_copy(settings->python) : system_default_python();
    AUTO(kernelspec_free) struct kernelspec spec = python_spec_for_jupyter(python);
    if (!kernelspec_save(&spec, "Python (cellrun)", directory, err))
        return false;
    printf("installed the kernel %s in %s\n", settings->name, directory);
    return true;
}

static int run(char **arguments)
{
    AUTO(settings_free) struct settings settings = {0};
    struct error err;
    if (!options_parse(options, arguments, &settings, &err)) {
        log_line("%s; see cellrun install-kernel --help", err.text);
        return EXIT_USAGE;
    }
    if (!install(&settings, &err)) {
        log_line("%s", err.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

const struct command install_kernel_command = {
    .name = "install-kernel",
    .summary = "register the Python kernel, for jupyter console, nbconvert and notebooks.",
    .options = options,
    .run = run,
};
