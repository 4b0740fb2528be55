#include "server/contexts/language.h"

#include "protocol/catalog.h"
#include "protocol/scan.h"
#include "support/memory.h"
#include "support/system.h"

/* One of the languages that E2B's SDKs name. */
struct builtin {
    const char *name;
    const char *alias;  /* may be NULL */
    const char *kernel; /* our kernel's program, or the kernelspec that is looked for first */
    const char *install_hint;

    /* Fills in how to start the language's kernel, or fails with what is missing. */
    bool (*resolve)(const struct builtin *builtin, struct installation installation,
                    struct language *language, struct error *err);
};

static bool check_program_exists(const char *program, struct error *err)
{
    AUTO(freep) char *path = system_find_program(program);
    if (path == NULL)
        return error_set(err, ERROR_INVALID, "there is no program %s", program);
    return true;
}

/* Our own kernels. */

static bool resolve_python(const struct builtin *builtin, struct installation installation,
                           struct language *language, struct error *err)
{
    language->pool = installation.pool;
    language->spec = python_spec_for_jupyter(installation.python);
    return true;
}

/* Returns a kernelspec that runs one of our kernels, from the directory of this executable. */
static struct kernelspec own_kernelspec(const struct builtin *builtin)
{
    struct kernelspec spec = {
        .directory = text_copy(""),
        .language = text_copy(builtin->name),
        .interrupt_by_message = true,
    };
    list_add(&spec.argv, system_beside_executable(builtin->kernel));
    list_add(&spec.argv, text_copy("-f"));
    list_add(&spec.argv, text_copy("{connection_file}"));
    return spec;
}

static bool resolve_bash(const struct builtin *builtin, struct installation installation,
                         struct language *language, struct error *err)
{
    language->spec = own_kernelspec(builtin);
    return check_program_exists("bash", err);
}

static bool resolve_node(const struct builtin *builtin, struct installation installation,
                         struct language *language, struct error *err)
{
    AUTO(freep)
    char *node = installation.node != NULL ? text_copy(installation.node) : system_default_node();
    if (node == NULL)
        node = text_copy("node"); /* the name for the error below */

    language->spec = own_kernelspec(builtin);
    list_add(&language->spec.argv, text_format("--node=%s", node));
    if (strcmp(builtin->name, "typescript") == 0)
        list_add(&language->spec.argv, text_copy("--typescript"));

    if (!check_program_exists(node, err))
        return false;
    AUTO(freep) char *node_modules = system_beside_executable("javascript/node_modules");
    if (!system_can_enter(node_modules))
        return error_set(err, ERROR_INVALID, "cellrun was built without npm");
    return true;
}

/* Third-party kernels. */

/* Returns the directories of the installed kernelspecs, including those in Python's environment. */
static struct list list_kernelspecs(struct installation installation)
{
    /* The interpreter is PREFIX/bin/python, so its environment is PREFIX/bin/.. */
    const char *python = installation.python;
    AUTO(freep) char *prefix = text_format("%.*s..", (int)(basename(python) - python), python);
    return catalog_list(prefix);
}

/* Returns PREFIX for the path PREFIX/bin/python. The caller frees it. */
static char *prefix_of(const char *python)
{
    char *prefix = text_copy(python);
    for (int i = 0; i < 2; i++) {
        char *slash = strrchr(prefix, '/');
        if (slash != NULL)
            *slash = '\0';
    }
    return prefix;
}

/*
 * Returns the interpreter's sys.prefix, which the caller frees. As Python does, this follows the
 * interpreter's symbolic links unless it is in a venv.
 */
static char *find_python_prefix(const char *python)
{
    AUTO(freep) char *prefix = prefix_of(python);
    AUTO(freep) char *venv_file = text_format("%s/pyvenv.cfg", prefix);
    AUTO(freep) char *target = realpath(python, NULL);
    bool is_venv = access(venv_file, F_OK) == 0;
    return prefix_of(is_venv || target == NULL ? python : target);
}

static bool load_third_party_kernelspec(const char *directory, struct installation installation,
                                        struct language *language, struct error *err)
{
    if (!kernelspec_load(directory, &language->spec, err))
        return false;
    language->spec.prefix = find_python_prefix(installation.python);
    language->quirks = kernel_quirks_find(language->spec.language);

    /* Several third-party kernels support only TCP and HMAC-SHA256. */
    language->options = (struct kernel_options){
        .transport = TRANSPORT_TCP,
        .scheme = SIGNATURE_SHA256,
        .interrupt_by_message = language->spec.interrupt_by_message,
        .is_third_party = true,
    };
    return true;
}

/* Returns the directory of the first kernelspec whose `language` is `name`, or NULL. */
static const char *find_kernelspec_for_language(const struct list *directories, const char *name)
{
    for (size_t i = 0; i < directories->count; i++) {
        AUTO(kernelspec_free) struct kernelspec spec = {0};
        struct error ignored;
        if (!kernelspec_load(directories->items[i], &spec, &ignored))
            continue;
        if (strcmp(spec.language, name) == 0)
            return directories->items[i];
    }
    return NULL;
}

static bool resolve_stock(const struct builtin *builtin, struct installation installation,
                          struct language *language, struct error *err)
{
    AUTO(list_free) struct list directories = list_kernelspecs(installation);
    const char *directory = catalog_find(&directories, builtin->kernel);
    if (directory == NULL)
        directory = find_kernelspec_for_language(&directories, builtin->name);
    if (directory == NULL)
        return error_set(err, ERROR_INVALID, "there is no kernelspec for it");
    if (!load_third_party_kernelspec(directory, installation, language, err))
        return false;
    AUTO(list_free) struct list command = kernelspec_command(&language->spec, "");
    return check_program_exists(command.items[0], err);
}

/* The built-in languages. */

#define NODE_INSTALL_HINT                                                                          \
    "Install Node 20 or later with npm, and put it on PATH or give it as --node"

static const struct builtin builtins[] = {
    {
        .name = DEFAULT_LANGUAGE,
        .alias = "",
        .kernel = "cellrun-python",
        .install_hint = "Give --python a Python that has IPython",
        .resolve = resolve_python,
    },
    {
        .name = "javascript",
        .alias = "js",
        .kernel = "cellrun-node",
        .install_hint = NODE_INSTALL_HINT,
        .resolve = resolve_node,
    },
    {
        .name = "typescript",
        .alias = "ts",
        .kernel = "cellrun-node",
        .install_hint = NODE_INSTALL_HINT,
        .resolve = resolve_node,
    },
    {
        .name = "bash",
        .kernel = "cellrun-bash",
        .install_hint = "Install it with: apt-get install bash",
        .resolve = resolve_bash,
    },
    {
        .name = "r",
        .kernel = "ir",
        .install_hint = "Install it with: apt-get install r-cran-irkernel",
        .resolve = resolve_stock,
    },
    {
        .name = "java",
        .kernel = "java",
        .install_hint = "Install it with: apt-get install default-jdk-headless, and pip install "
                        "jjava in the environment of --python",
        .resolve = resolve_stock,
    },
};

/* Returns the built-in language that has this name or alias, or NULL. */
static const struct builtin *find_builtin(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(builtins); i++) {
        const struct builtin *builtin = &builtins[i];
        if (strcmp(name, builtin->name) == 0)
            return builtin;
        if (builtin->alias != NULL && strcmp(name, builtin->alias) == 0)
            return builtin;
    }
    return NULL;
}

char *language_canonical_name(const char *given)
{
    AUTO(freep) char *name = text_normalize(given != NULL ? given : "");
    const struct builtin *builtin = find_builtin(name);
    return text_copy(builtin != NULL ? builtin->name : name);
}

/*
 * Returns true for the name of a kernelspec that registers one of our own kernels with Jupyter.
 * Installing cellrun adds these, whether or not their languages can run.
 */
static bool is_own_kernelspec(const char *name)
{
    static const char prefix[] = "cellrun-";
    if (strcmp(name, "cellrun") == 0)
        return true;
    return text_starts_with(name, prefix) && find_builtin(name + strlen(prefix)) != NULL;
}

/* Returns true if listing the kernelspec of this name would only repeat a built-in language. */
static bool duplicates_builtin(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        if (strcmp(name, builtins[i].kernel) == 0)
            return true;
    return find_builtin(name) != NULL || is_own_kernelspec(name);
}

struct list language_names(struct installation installation)
{
    struct list names = {0};
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        list_add(&names, text_copy(builtins[i].name));

    AUTO(list_free) struct list directories = list_kernelspecs(installation);
    for (size_t i = 0; i < directories.count; i++) {
        AUTO(freep) char *name = text_normalize(basename(directories.items[i]));
        if (!duplicates_builtin(name))
            list_add(&names, text_copy(name));
    }
    return names;
}

const char *language_install_hint(const char *name)
{
    const struct builtin *builtin = find_builtin(name);
    return builtin != NULL ? builtin->install_hint : NULL;
}

/* Resolves a name that is not built in, as the name of a kernelspec. */
static bool resolve_kernelspec_name(const char *name, struct installation installation,
                                    struct language *language, struct error *err)
{
    AUTO(list_free) struct list directories = list_kernelspecs(installation);
    const char *directory = catalog_find(&directories, name);
    if (directory != NULL)
        return load_third_party_kernelspec(directory, installation, language, err);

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
    const struct builtin *builtin = find_builtin(name);
    if (builtin == NULL)
        return resolve_kernelspec_name(name, installation, language, err);

    struct error cause;
    if (!builtin->resolve(builtin, installation, language, &cause))
        return error_set(err, ERROR_INVALID, "The language %s is not available: %.1000s. %s", name,
                         cause.text, builtin->install_hint);
    return true;
}

const char *language_kernel_name(const struct language *language)
{
    if (language->options.is_third_party)
        return basename(language->spec.directory);
    const struct builtin *builtin = find_builtin(language->name);
    return builtin != NULL ? builtin->kernel : language->name;
}

bool language_error_is_vague(const struct language *language, struct span content)
{
    if (!language->options.is_third_party)
        return false;
    struct span value = scan_member(content, "evalue");
    if (scan_type(value) == SCAN_ABSENT || scan_type(value) == SCAN_NULL || scan_is(value, ""))
        return true;

    const struct kernel_quirks *quirks = language->quirks;
    if (quirks == NULL || quirks->vague_error_name == NULL)
        return false;
    return scan_is(scan_member(content, "ename"), quirks->vague_error_name);
}

bool language_start_kernel(const struct language *language, const struct supervisor *supervisor,
                           const char *cwd, bool cold, const struct kernel_observer *observer,
                           void *arg, struct kernel **kernel, struct error *err)
{
    if (language->pool != NULL)
        return pool_take(language->pool, cwd, cold, observer, arg, kernel, err);
    if (!kernel_new(supervisor, language->options, observer, arg, kernel, err))
        return false;
    return kernel_spawn(*kernel, &language->spec, cwd, err);
}

void language_free(struct language *language)
{
    free(language->name);
    kernelspec_free(&language->spec);
    *language = (struct language){0};
}
