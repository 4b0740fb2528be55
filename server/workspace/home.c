#include "server/workspace/home.h"

#include "server/workspace/paths.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>

char *home_advice(void)
{
    if (faccessat(AT_FDCWD, SANDBOX_HOME "/.", W_OK | X_OK, AT_EACCESS) == 0)
        return NULL;
    return text_format(SANDBOX_HOME ", which many programs name, is not usable here; make it with "
                                    "`sudo install -d -o %u " SANDBOX_HOME "`, and start again",
                       geteuid());
}

/* Returns true if the variable is set in upper or in lower case, since npm accepts both. */
static bool variable_is_set(const char *name)
{
    AUTO(freep) char *lower_case_name = text_normalize(name);
    return getenv(name) != NULL || getenv(lower_case_name) != NULL;
}

/* Returns the assignment of our own PATH, with `first` moved to its front. The caller frees it. */
static char *make_path_variable(const char *first)
{
    AUTO(buffer_free) struct buffer variable = {0};
    buffer_printf(&variable, "PATH=%s", first);
    AUTO(freep) char *path = text_copy(system_variable("PATH", "/usr/local/bin:/usr/bin:/bin"));
    for (char *rest = path, *entry; (entry = strsep(&rest, ":")) != NULL;)
        if (strcmp(entry, first) != 0)
            buffer_printf(&variable, ":%s", entry);
    return text_copy(buffer_text(&variable));
}

struct list home_variables(const char *home, const char *python, const struct account *account)
{
    /*
     * These variables keep settings, caches and packages in the user's real home, so that tools do
     * not litter `home` with them.
     */
    static const struct {
        const char *variable;
        const char *path; /* relative to the real home */
    } tool_paths[] = {
        {"XDG_CONFIG_HOME", ".config"},
        {"XDG_CACHE_HOME", ".cache"},
        {"PYTHONUSERBASE", ".local"},
        {"XDG_DATA_HOME", ".local/share"},
        {"IPYTHONDIR", ".ipython"},
        {"RUSTUP_HOME", ".rustup"},
        {"CARGO_HOME", ".cargo"},
        {"NPM_CONFIG_CACHE", ".npm"},
        {"NPM_CONFIG_USERCONFIG", ".npmrc"},
    };
    const char *real_home =
        account_is_other(account) ? account->home : system_variable("HOME", home);
    struct list variables = {0};
    if (strcmp(real_home, home) != 0) {
        for (size_t i = 0; i < COUNT_OF(tool_paths); i++) {
            const char *name = tool_paths[i].variable;
            if (!variable_is_set(name))
                list_add(&variables, text_format("%s=%s/%s", name, real_home, tool_paths[i].path));
        }
        /* Keep no shell history, because bash would truncate the user's real history file. */
        list_add(&variables, text_copy("HISTFILE="));
    }
    list_add(&variables, text_format("HOME=%s", home));

    AUTO(freep) char *python_directory = path_parent(python);
    list_add(&variables, make_path_variable(python_directory));
    return variables;
}
