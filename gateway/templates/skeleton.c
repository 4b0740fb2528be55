#include "gateway/templates/skeleton.h"

#include "common/process/spawn.h"
#include "gateway/network/network.h"
#include "protocol/document.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <sys/stat.h>

const char *const seed_settings[][2] = {
    {"passwd", "root:x:0:0::/root:/bin/bash\n"
               "user:x:" INSIDE_ID ":" INSIDE_ID "::" INSIDE_HOME ":/bin/bash\n"
               "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n"},
    {"group", "root:x:0:\nuser:x:" INSIDE_ID ":\nnogroup:x:65534:\n"},
    {"hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
    {"resolv.conf", "nameserver " NETWORK_DNS_ADDRESS "\n"},
    {NULL, NULL},
};

static bool write_settings(const char *directory, struct error *err)
{
    if (mkdir(directory, 0755) < 0)
        return error_errno(err, "cannot make %s", directory);
    for (size_t i = 0; seed_settings[i][0] != NULL; i++) {
        AUTO(freep) char *path = text_format("%s/%s", directory, seed_settings[i][0]);
        AUTO(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        if (fd < 0 || !system_write(fd, span_of(seed_settings[i][1])))
            return error_errno(err, "cannot write %s", path);
    }
    return true;
}

static void list_texts(const json_t *texts, struct list *list)
{
    for (size_t i = 0; i < json_array_size(texts); i++)
        if (document_text(json_array_get(texts, i)) != NULL)
            list_add(list, text_copy(document_text(json_array_get(texts, i))));
}

/* A sandbox's own server would say so too, but nobody reads its log. */
static void warn_of_missing(const struct blueprint *blueprint, const json_t *modules)
{
    AUTO(list_free) struct list names = {0};
    list_texts(modules, &names);
    for (size_t i = 0; i < names.count; i++)
        log_line("warning: the template \"%s\" preloads \"%s\", which is not installed for %s",
                 blueprint->names.items[0], names.items[i], blueprint->python);
}

static bool make_venv(const struct blueprint *blueprint, struct seed *seed, struct error *err)
{
    const char *python = blueprint->python;
    AUTO(freep) char *script = system_beside_executable("gateway/make_venv.py");
    AUTO(freep) char *venv = text_format("%s" INSIDE_VENV, seed->tree);
    AUTO(list_free) struct list command = {0};
    LIST_ADD(&command, python, "-E", script, venv, INSIDE_VENV);
    list_add_all(&command, &blueprint->preload);
    AUTO(buffer_free) struct buffer output = {0};
    json_auto_t *report = NULL;
    if (!spawn_and_wait(command.items, &output, err) ||
        !document_parse(buffer_span(&output), &report, err))
        return error_wrap(err, "%s must be Python 3.10 or later, with IPython", python);
    list_texts(json_object_get(report, "prefixes"), &seed->prefixes);
    list_texts(json_object_get(report, "needed"), &seed->needed);
    warn_of_missing(blueprint, json_object_get(report, "missing"));
    return seed->prefixes.count > 0 || error_set(err, ERROR_INVALID, "%s is no Python", python);
}

/* A copy, since the sandboxes' user may not be able to read the original. */
static bool copy_files(const char *files, const struct seed *seed, struct error *err)
{
    AUTO(freep) char *parent = text_format("%s/home", seed->tree);
    AUTO(freep) char *home = text_format("%s" INSIDE_HOME, seed->tree);
    AUTO(freep) char *content = text_format("%s/.", files);
    AUTO(buffer_free) struct buffer output = {0};
    return (mkdir(parent, 0755) == 0 || error_errno(err, "cannot make %s", parent)) &&
           spawn_and_wait((char *[]){"cp", "-R", content, home, NULL}, &output, err);
}

bool seed_make(const struct premises *premises, const struct blueprint *blueprint,
               struct seed *seed, struct error *err)
{
    AUTO(freep) char *directory = text_format("%s/seed-XXXXXX", premises->directory);
    if (mkdtemp(directory) == NULL)
        return error_errno(err, "cannot make %s", directory);
    seed->tree = text_format("%s/tree", directory);
    seed->settings = text_format("%s/etc", directory);

    AUTO(buffer_free) struct buffer output = {0};
    char *open_up[] = {"chmod", "-R", "u+w,a+rX", seed->tree, seed->settings, NULL};
    return write_settings(seed->settings, err) && make_venv(blueprint, seed, err) &&
           (blueprint->files == NULL || copy_files(blueprint->files, seed, err)) &&
           spawn_and_wait(open_up, &output, err) &&
           (!account_is_other(premises->account) ||
            chown(directory, premises->account->uid, premises->account->gid) == 0 ||
            error_errno(err, "cannot give %s to %s", directory, premises->account->name));
}

void seed_free(struct seed *seed)
{
    free(seed->tree);
    free(seed->settings);
    list_free(&seed->prefixes);
    list_free(&seed->needed);
}
