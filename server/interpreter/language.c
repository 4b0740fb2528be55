#include "server/interpreter/language.h"

#include "protocol/catalog.h"
#include "support/memory.h"

static const struct {
    const char *alias;
    const char *name;
} aliases[] = {
    {"", DEFAULT_LANGUAGE},
    {"js", "javascript"},
    {"ts", "typescript"},
};

char *language_canonical_name(const char *given)
{
    AUTO(freep) char *name = text_fold(given != NULL ? given : "");
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcmp(name, aliases[i].alias) == 0)
            return text_copy(aliases[i].name);
    return text_copy(name);
}

static bool refuse_unknown(const char *name, const struct list *catalog, struct error *err)
{
    AUTO(buffer_free) struct buffer known = {0};
    for (size_t i = 0; i < catalog->count; i++)
        if (strcasecmp(basename(catalog->items[i]), DEFAULT_LANGUAGE) != 0)
            buffer_printf(&known, ", %s", basename(catalog->items[i]));
    return error_set(err, ERROR_INVALID,
                     "Unknown language \"%.100s\": no kernelspec has that name. Available: %s%s",
                     name, DEFAULT_LANGUAGE, buffer_text(&known));
}

static bool describe_stock(const char *name, const char *python, struct language *language,
                           struct error *err)
{
    AUTO(freep) char *prefix = text_format("%.*s..", (int)(basename(python) - python), python);
    AUTO(list_free) struct list catalog = catalog_list(prefix);
    const char *directory = catalog_find(&catalog, name);
    if (directory == NULL)
        return refuse_unknown(name, &catalog, err);
    if (!kernelspec_load(directory, &language->spec, err))
        return false;

    language->dialect = dialect_find(language->spec.language);

    /* Several stock kernels cannot do ipc, or any other scheme. */
    language->options = (struct kernel_options){TRANSPORT_TCP, SIGNATURE_SHA256,
                                                language->spec.interrupt_by_message};
    return true;
}

bool language_find(const char *name, struct installation installation, struct language *language,
                   struct error *err)
{
    *language = (struct language){0};
    if (strcmp(name, DEFAULT_LANGUAGE) == 0)
        *language = (struct language){.pool = installation.pool, .options = PYTHON_KERNEL_OPTIONS};
    else if (!describe_stock(name, installation.python, language, err))
        return false;
    language->name = text_copy(name);
    return true;
}

bool language_start_kernel(const struct language *language, const struct supervisor *supervisor,
                           const char *cwd, bool again, const struct kernel_observer *observer,
                           void *arg, struct kernel **kernel, struct error *err)
{
    if (language->pool != NULL)
        return pool_take(language->pool, cwd, again, observer, arg, kernel, err);
    return kernel_new(supervisor, language->options, observer, arg, kernel, err) &&
           kernel_spawn(*kernel, &language->spec, cwd, err);
}

void language_free(struct language *language)
{
    free(language->name);
    kernelspec_free(&language->spec);
    *language = (struct language){0};
}
