#include "gateway/templates/skeleton.h"

#include "common/process/spawn.h"
#include "protocol/document.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/system.h"

#include <sys/stat.h>

/* Appends the strings of a JSON array to `list`, and skips any other items. */
static void add_strings(struct list *list, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *text = document_text(json_array_get(array, i));
        if (text != NULL)
            list_add(list, text_copy(text));
    }
}

static bool sets_python_path(const struct sandbox_template *template)
{
    for (size_t i = 0; i < template->variables.count; i++)
        if (text_starts_with(template->variables.items[i], "PYTHONPATH="))
            return true;
    return false;
}

/* Runs make_venv.py with the template's Python, and keeps the paths that the script reports. */
static bool make_venv(const struct sandbox_template *template, struct skeleton *skeleton,
                      struct error *err)
{
    const char *python = template->python;
    AUTO(freep) char *script = system_beside_executable("gateway/make_venv.py");
    AUTO(freep) char *venv = text_format("%s" SANDBOX_VENV_PATH, skeleton->root_directory);
    AUTO(list_free) struct list command = {0};
    LIST_ADD(&command, python, "-E", script, venv, SANDBOX_VENV_PATH);

    /* PYTHONPATH names places in a sandbox, so then only a sandbox can tell what is installed. */
    if (!sets_python_path(template))
        list_add_all(&command, &template->preload);

    AUTO(buffer_free) struct buffer output = {0};
    json_auto_t *report = NULL;
    if (!spawn_and_wait(command.items, &output, err) ||
        !document_parse(buffer_span(&output), &report, err))
        return error_wrap(err, "%s must be Python 3.10 or later, with IPython", python);

    add_strings(&skeleton->python_prefixes, json_object_get(report, "prefixes"));
    add_strings(&skeleton->python_paths, json_object_get(report, "needed"));
    add_strings(&skeleton->missing_modules, json_object_get(report, "missing"));
    if (skeleton->python_prefixes.count == 0)
        return error_set(err, ERROR_INVALID, "%s is no Python", python);
    return true;
}

/* Mounting the original would not do, since the sandboxes' user may not be able to read it. */
bool skeleton_copy_files(const char *files, const char *target, struct error *err)
{
    AUTO(freep) char *contents = text_format("%s/.", files);
    if (!files_make_directories(target))
        return error_errno(err, "cannot make %s", target);
    return spawn_and_wait((char *[]){"cp", "-R", contents, (char *)target, NULL}, NULL, err) &&
           spawn_and_wait((char *[]){"chmod", "-R", "u+w,a+rX", (char *)target, NULL}, NULL, err);
}

/* The venv's directory `system` is in PATH before the host's own sudo, which cannot work either. */
static bool add_sudo_advice(const struct skeleton *skeleton, struct error *err)
{
    static const char script[] = "#!/bin/sh\n"
                                 "echo 'sudo: this sandbox uses the read-only files of its host, "
                                 "and has no root. For sudo, start "
                                 "the gateway with --image NAME, or give the template an image; "
                                 "see `cellrun images --help`.' >&2\n"
                                 "exit 1\n";
    AUTO(freep)
    char *path = text_format("%s" SANDBOX_VENV_PATH "/system/sudo", skeleton->root_directory);
    if (!files_write(path, span_of(script), 0755))
        return error_errno(err, "cannot write %s", path);
    return true;
}

/* Lets the sandboxes' user read the skeleton in `directory`, and write to its copies. */
static bool grant_access(const struct account *account, const char *directory,
                         const struct skeleton *skeleton, struct error *err)
{
    char *argv[] = {"chmod", "-R", "u+w,a+rX", skeleton->root_directory, NULL};
    if (!spawn_and_wait(argv, NULL, err))
        return false;
    if (account_is_other(account) && chown(directory, account->uid, account->gid) < 0)
        return error_errno(err, "cannot give %s to %s", directory, account->name);
    return true;
}

bool skeleton_build(const struct host *host, const struct sandbox_template *template,
                    struct skeleton *skeleton, struct error *err)
{
    AUTO(freep) char *directory = text_format("%s/seed-XXXXXX", host->directory);
    if (mkdtemp(directory) == NULL)
        return error_errno(err, "cannot make %s", directory);
    skeleton->root_directory = text_format("%s/tree", directory);

    if (!make_venv(template, skeleton, err) || !add_sudo_advice(skeleton, err))
        return false;
    AUTO(freep) char *home = text_format("%s" SANDBOX_HOME_PATH, skeleton->root_directory);
    if (template->files != NULL && !skeleton_copy_files(template->files, home, err))
        return false;
    return grant_access(host->account, directory, skeleton, err);
}

void skeleton_free(struct skeleton *skeleton)
{
    free(skeleton->root_directory);
    list_free(&skeleton->python_prefixes);
    list_free(&skeleton->python_paths);
    list_free(&skeleton->missing_modules);
}
