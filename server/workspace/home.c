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

/* npm takes its variables in either case. */
static bool is_set(const char *name)
{
    AUTO(freep) char *folded = text_normalize(name);
    return getenv(name) != NULL || getenv(folded) != NULL;
}

struct list home_variables(const char *home, const char *python, const struct account *account)
{
    /* Settings, caches and packages stay in the real home, so that they do not litter this one. */
    static const char *const places[][2] = {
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
    const char *real = account_is_other(account) ? account->home : system_variable("HOME", home);
    struct list variables = {0};
    if (strcmp(real, home) != 0) {
        for (size_t i = 0; i < COUNT_OF(places); i++)
            if (!is_set(places[i][0]))
                list_add(&variables, text_format("%s=%s/%s", places[i][0], real, places[i][1]));
        list_add(&variables, text_copy("HISTFILE=")); /* bash would cut the real one short */
    }
    list_add(&variables, text_format("HOME=%s", home));

    AUTO(freep) char *programs = path_parent(python);
    const char *path = system_variable("PATH", "/usr/local/bin:/usr/bin:/bin");
    list_add(&variables, text_format("PATH=%s:%s", programs, path));
    return variables;
}

/* Bash runs BASH_ENV after its profile, or PROMPT_COMMAND if it is interactive. */
void home_keep_path(struct list *variables)
{
    const char *path = "PATH=";
    bool has_own_hook = false;
    for (size_t i = 0; i < variables->count; i++) {
        if (text_starts_with(variables->items[i], "PATH="))
            path = variables->items[i];
        has_own_hook |= text_starts_with(variables->items[i], "BASH_ENV=");
    }
    AUTO(freep) char *script = system_beside_executable("bash/login.bash");
    list_add(variables, text_format("_CELLRUN_%s", path));
    list_add(variables, text_format("_CELLRUN_LOGIN=%s", script));
    list_add(variables, text_copy("PROMPT_COMMAND=source \"$_CELLRUN_LOGIN\""));
    if (!has_own_hook)
        list_add(variables, text_copy("BASH_ENV=$_CELLRUN_LOGIN"));
}
