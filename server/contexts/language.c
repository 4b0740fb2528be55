#include "server/contexts/language.h"

#include "protocol/catalog.h"
#include "protocol/scan.h"
#include "support/memory.h"
#include "support/system.h"

struct row;

/* Fills in the language, or says what is missing. */
typedef bool describer(const struct row *row, struct installation installation,
                       struct language *language, struct error *err);

struct row {
    const char *name;
    const char *alias;
    const char *kernel; /* our program, or the kernelspec that is looked for first */
    describer *describe;
    const char *fix;
};

static bool need_program(const char *program, struct error *err)
{
    AUTO(freep) char *path = system_find_program(program);
    return path != NULL || error_set(err, ERROR_INVALID, "there is no program %s", program);
}

static bool describe_python(const struct row *row, struct installation installation,
                            struct language *language, struct error *err)
{
    language->pool = installation.pool;
    language->spec = python_spec_for_jupyter(installation.python);
    return true;
}

static void describe_engine(const struct row *row, struct kernelspec *spec)
{
    *spec = (struct kernelspec){
        .directory = text_copy(""),
        .language = text_copy(row->name),
        .interrupt_by_message = true,
    };
    list_add(&spec->argv, system_beside_executable(row->kernel));
    list_add(&spec->argv, text_copy("-f"));
    list_add(&spec->argv, text_copy("{connection_file}"));
}

static bool describe_bash(const struct row *row, struct installation installation,
                          struct language *language, struct error *err)
{
    describe_engine(row, &language->spec);
    return need_program("bash", err);
}

static bool describe_node(const struct row *row, struct installation installation,
                          struct language *language, struct error *err)
{
    AUTO(freep)
    char *node = installation.node ? text_copy(installation.node) : system_default_node();
    node = node != NULL ? node : text_copy("node"); /* for the message that it is missing */
    describe_engine(row, &language->spec);
    list_add(&language->spec.argv, text_format("--node=%s", node));
    if (strcmp(row->name, "typescript") == 0)
        list_add(&language->spec.argv, text_copy("--typescript"));

    AUTO(freep) char *parsers = system_beside_executable("javascript/node_modules");
    return need_program(node, err) &&
           (system_can_enter(parsers) ||
            error_set(err, ERROR_INVALID, "cellrun was built without npm"));
}

static struct list list_kernelspecs(struct installation installation)
{
    const char *python = installation.python;
    AUTO(freep) char *prefix = text_format("%.*s..", (int)(basename(python) - python), python);
    return catalog_list(prefix);
}

static bool load_stock(const char *directory, struct language *language, struct error *err)
{
    if (!kernelspec_load(directory, &language->spec, err))
        return false;
    language->dialect = dialect_find(language->spec.language);

    /* Several stock kernels cannot do ipc, or any other scheme. */
    language->options = (struct kernel_options){TRANSPORT_TCP, SIGNATURE_SHA256,
                                                language->spec.interrupt_by_message, true};
    return true;
}

static const char *find_by_language(const struct list *catalog, const char *name)
{
    for (size_t i = 0; i < catalog->count; i++) {
        AUTO(kernelspec_free) struct kernelspec spec = {0};
        struct error ignored;
        if (kernelspec_load(catalog->items[i], &spec, &ignored) && strcmp(spec.language, name) == 0)
            return catalog->items[i];
    }
    return NULL;
}

static bool describe_stock(const struct row *row, struct installation installation,
                           struct language *language, struct error *err)
{
    AUTO(list_free) struct list catalog = list_kernelspecs(installation);
    const char *directory = catalog_find(&catalog, row->kernel);
    if (directory == NULL && (directory = find_by_language(&catalog, row->name)) == NULL)
        return error_set(err, ERROR_INVALID, "there is no kernelspec for it");
    return load_stock(directory, language, err) && need_program(language->spec.argv.items[0], err);
}

#define NODE_FIX "Install Node 20 or later with npm, and put it on PATH or give it as --node"

static const struct row rows[] = {
    {DEFAULT_LANGUAGE, "", "cellrun-python", describe_python,
     "Give --python a Python that has IPython"},
    {"javascript", "js", "cellrun-node", describe_node, NODE_FIX},
    {"typescript", "ts", "cellrun-node", describe_node, NODE_FIX},
    {"bash", NULL, "cellrun-bash", describe_bash, "Install it with: apt-get install bash"},
    {"r", NULL, "ir", describe_stock, "Install it with: apt-get install r-cran-irkernel"},
    {"java", NULL, "java", describe_stock,
     "Install it with: apt-get install default-jdk-headless, and pip install jjava in the "
     "environment of --python"},
};

static const struct row *find_row(const char *name)
{
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (strcmp(name, row->name) == 0 || (row->alias != NULL && strcmp(name, row->alias) == 0))
            return row;
    return NULL;
}

char *language_canonical_name(const char *given)
{
    AUTO(freep) char *name = text_normalize(given != NULL ? given : "");
    const struct row *row = find_row(name);
    return text_copy(row != NULL ? row->name : name);
}

/* Installing cellrun adds kernelspecs for languages that have rows, whether or not they can run. */
static bool is_ours_for_jupyter(const char *name)
{
    static const char prefix[] = "cellrun-";
    return strcmp(name, "cellrun") == 0 ||
           (text_starts_with(name, prefix) && find_row(name + strlen(prefix)) != NULL);
}

struct list language_names(struct installation installation)
{
    struct list names = {0};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        list_add(&names, text_copy(rows[i].name));
    AUTO(list_free) struct list catalog = list_kernelspecs(installation);
    for (size_t i = 0; i < catalog.count; i++) {
        AUTO(freep) char *name = text_normalize(basename(catalog.items[i]));
        bool has_row = find_row(name) != NULL || is_ours_for_jupyter(name);
        for (size_t j = 0; j < COUNT_OF(rows); j++)
            has_row |= strcmp(name, rows[j].kernel) == 0;
        if (!has_row)
            list_add(&names, text_copy(name));
    }
    return names;
}

const char *language_fix(const char *name)
{
    const struct row *row = find_row(name);
    return row != NULL ? row->fix : NULL;
}

static bool describe_by_name(const char *name, struct installation installation,
                             struct language *language, struct error *err)
{
    AUTO(list_free) struct list catalog = list_kernelspecs(installation);
    const char *directory = catalog_find(&catalog, name);
    if (directory != NULL)
        return load_stock(directory, language, err);

    AUTO(list_free) struct list names = language_names(installation);
    AUTO(buffer_free) struct buffer known = {0};
    for (size_t i = 0; i < names.count; i++)
        buffer_printf(&known, "%s%s", i > 0 ? ", " : "", names.items[i]);
    return error_set(err, ERROR_INVALID,
                     "Unknown language \"%.100s\": no kernelspec has that name. Known: %s", name,
                     buffer_text(&known));
}

bool language_find(const char *name, struct installation installation, struct language *language,
                   struct error *err)
{
    *language = (struct language){.name = text_copy(name), .options = OWN_KERNEL_OPTIONS};
    const struct row *row = find_row(name);
    if (row == NULL)
        return describe_by_name(name, installation, language, err);

    struct error cause;
    return row->describe(row, installation, language, &cause) ||
           error_set(err, ERROR_INVALID, "The language %s is not available: %.1000s. %s", name,
                     cause.text, row->fix);
}

const char *language_kernel_name(const struct language *language)
{
    const struct row *row = find_row(language->name);
    if (language->options.is_stock)
        return basename(language->spec.directory);
    return row != NULL ? row->kernel : language->name;
}

bool language_finds_vague(const struct language *language, struct span error)
{
    const char *vague_name = language->dialect != NULL ? language->dialect->vague_error : NULL;
    struct span value = scan_member(error, "evalue");
    return language->options.is_stock &&
           (scan_type(value) <= SCAN_NULL || scan_is(value, "") ||
            (vague_name != NULL && scan_is(scan_member(error, "ename"), vague_name)));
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
