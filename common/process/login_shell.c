#include "common/process/login_shell.h"

#include "support/memory.h"
#include "support/system.h"

/*
 * The script login.bash restores PATH from _CELLRUN_PATH. After its profile, bash runs the script
 * through PROMPT_COMMAND if it is interactive, and through BASH_ENV otherwise.
 */
void login_shell_keep_path(struct list *variables)
{
    const char *path_assignment = "PATH=";
    bool has_bash_env = false;
    for (size_t i = 0; i < variables->count; i++) {
        if (text_starts_with(variables->items[i], "PATH="))
            path_assignment = variables->items[i];
        if (text_starts_with(variables->items[i], "BASH_ENV="))
            has_bash_env = true;
    }
    AUTO(freep) char *script = system_beside_executable("bash/login.bash");
    list_add(variables, text_format("_CELLRUN_%s", path_assignment));
    list_add(variables, text_format("_CELLRUN_LOGIN=%s", script));
    list_add(variables, text_copy("PROMPT_COMMAND=source \"$_CELLRUN_LOGIN\""));
    if (!has_bash_env)
        list_add(variables, text_copy("BASH_ENV=$_CELLRUN_LOGIN"));
}
