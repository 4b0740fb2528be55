#include "server/pool/python.h"

#include "support/memory.h"
#include "support/system.h"

/* Appends an option and its value to the spec's command. Takes ownership of `value`. */
static void add_option(struct kernelspec *spec, const char *name, char *value)
{
    list_add(&spec->argv, text_copy(name));
    list_add(&spec->argv, value);
}

static struct kernelspec base_spec(const char *path)
{
    struct kernelspec spec = {
        .directory = text_copy(""),
        .language = text_copy("python"),
        .interrupt_by_message = true,
    };
    list_add(&spec.argv, system_beside_executable("cellrun-python"));
    add_option(&spec, "--python", text_copy(path));
    return spec;
}

struct kernelspec python_spec_for_jupyter(const char *path)
{
    struct kernelspec spec = base_spec(path);
    add_option(&spec, "-f", text_copy("{connection_file}"));
    return spec;
}

struct kernelspec python_spec_for_cold_start(const struct python_settings *settings)
{
    struct kernelspec spec = python_spec_for_jupyter(settings->path);
    add_option(&spec, "--max-data-mb", text_format("%d", settings->max_data_mb));
    return spec;
}

struct kernelspec python_spec_for_fork_server(const struct python_settings *settings,
                                              const struct list *modules)
{
    struct buffer names = {0};
    for (size_t i = 0; i < modules->count; i++)
        buffer_printf(&names, "%s%s", i > 0 ? "," : "", modules->items[i]);

    struct kernelspec spec = base_spec(settings->path);
    add_option(&spec, "--template", buffer_text(&names));
    add_option(&spec, "--max-data-mb", text_format("%d", settings->max_data_mb));
    return spec;
}
