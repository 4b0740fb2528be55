#include "gateway/templates/template.h"

#include "protocol/document.h"
#include "support/memory.h"
#include "support/system.h"

#include <arpa/inet.h>
#include <libgen.h>

enum {
    DISK_MB_WITHOUT_MEMORY_LIMIT = 1024
};

struct reading {
    struct blueprint *blueprint;
    const char *directory;
};

/* Values. */

static bool take_texts(const json_t *value, struct list *texts, struct error *err)
{
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < count; i++) {
        const char *text = document_text(json_is_array(value) ? json_array_get(value, i) : value);
        if (text == NULL)
            return error_set(err, ERROR_INVALID, "must be a string, or an array of strings");
        struct span trimmed = span_trim(span_of(text));
        list_add(texts, memory_check(strndup(trimmed.data, trimmed.size)));
    }
    return true;
}

static char *make_absolute(const char *path, const char *directory)
{
    bool is_in_home = path[0] == '~' && (path[1] == '/' || path[1] == '\0');
    return is_in_home ? text_format("%s%s", system_variable("HOME", ""), path + 1)
                      : system_absolute_path(path, directory);
}

static bool find_directory(const char *given, const char *directory, char **path, struct error *err)
{
    AUTO(freep) char *absolute = make_absolute(given, directory);
    if (given[0] == '\0')
        return error_set(err, ERROR_INVALID, "a path is empty");
    if (!system_can_enter(absolute))
        return error_errno(err, "cannot use %s", absolute);
    *path = memory_check(realpath(absolute, NULL));
    return true;
}

static bool take_count(const json_t *value, int least, int *count, struct error *err)
{
    double number = json_number_value(value);
    if (!json_is_number(value) || number < least || number > LIMITS_MAX_COUNT ||
        number != (int)number)
        return error_set(err, ERROR_INVALID, "must be a whole number from %d to %d", least,
                         LIMITS_MAX_COUNT);
    *count = (int)number;
    return true;
}

static bool parse_range(const char *text, struct range *range)
{
    AUTO(freep) char *copy = text_copy(text);
    char *length = copy;
    strsep(&length, "/");
    char *end = NULL;
    long bits = length != NULL ? strtol(length, &end, 10) : 32;
    struct in_addr address;
    if (inet_pton(AF_INET, copy, &address) != 1 || bits < 0 || bits > 32 ||
        (length != NULL && (end == length || *end != '\0')))
        return false;
    range->mask = bits == 0 ? 0 : ~(in_addr_t)0 << (32 - bits);
    range->first = ntohl(address.s_addr) & range->mask;
    return true;
}

/* Members. */

static bool read_python(const struct reading *reading, json_t *value, struct error *err)
{
    const char *given = document_text(value);
    if (given == NULL)
        return error_set(err, ERROR_INVALID, "must be a string");
    AUTO(freep)
    char *path =
        strchr(given, '/') != NULL ? make_absolute(given, reading->directory) : text_copy(given);
    free(reading->blueprint->python);
    reading->blueprint->python = system_find_program(path);
    return reading->blueprint->python != NULL ||
           error_set(err, ERROR_INVALID, "%s is not a program that can be run", path);
}

static bool read_preload(const struct reading *reading, json_t *value, struct error *err)
{
    list_free(&reading->blueprint->preload);
    return take_texts(value, &reading->blueprint->preload, err);
}

static bool read_variables(const struct reading *reading, json_t *value, struct error *err)
{
    if (!document_check_variables(value, err))
        return false;
    document_list_variables(value, &reading->blueprint->variables);
    return true;
}

static bool read_folders(const struct reading *reading, json_t *value, struct error *err)
{
    AUTO(list_free) struct list given = {0};
    if (!take_texts(value, &given, err))
        return false;
    for (size_t i = 0; i < given.count; i++) {
        char *path;
        if (!find_directory(given.items[i], reading->directory, &path, err))
            return false;
        list_add(&reading->blueprint->folders, path);
    }
    return true;
}

static bool read_files(const struct reading *reading, json_t *value, struct error *err)
{
    if (document_text(value) == NULL)
        return error_set(err, ERROR_INVALID, "must be the path of a directory");
    free(reading->blueprint->files);
    reading->blueprint->files = NULL;
    return find_directory(document_text(value), reading->directory, &reading->blueprint->files,
                          err);
}

static bool read_networks(const struct reading *reading, json_t *value, struct error *err)
{
    struct blueprint *blueprint = reading->blueprint;
    AUTO(list_free) struct list given = {0};
    if (!take_texts(value, &given, err))
        return false;
    if (given.count > MAX_ALLOWED_RANGES)
        return error_set(err, ERROR_INVALID, "may have %d ranges at most", MAX_ALLOWED_RANGES);
    blueprint->allowed_count = given.count;
    for (size_t i = 0; i < given.count; i++)
        if (!parse_range(given.items[i], &blueprint->allowed[i]))
            return error_set(err, ERROR_INVALID,
                             "\"%s\" is not an IPv4 address or a range such as 10.1.0.0/16",
                             given.items[i]);
    return true;
}

static bool read_memory(const struct reading *reading, json_t *value, struct error *err)
{
    return take_count(value, 0, &reading->blueprint->limits.memory_mb, err);
}

static bool read_processes(const struct reading *reading, json_t *value, struct error *err)
{
    return take_count(value, 0, &reading->blueprint->limits.processes, err);
}

static bool read_cpus(const struct reading *reading, json_t *value, struct error *err)
{
    reading->blueprint->limits.cpus = json_number_value(value);
    return (json_is_number(value) && limits_cpus_are_valid(json_number_value(value))) ||
           error_set(err, ERROR_INVALID, "must be " LIMITS_CPUS_RANGE);
}

static bool read_disk(const struct reading *reading, json_t *value, struct error *err)
{
    return take_count(value, 1, &reading->blueprint->disk_mb, err);
}

static bool read_pool(const struct reading *reading, json_t *value, struct error *err)
{
    return take_count(value, 0, &reading->blueprint->pool, err);
}

static const struct {
    const char *name;
    bool (*read)(const struct reading *reading, json_t *value, struct error *err);
} members[] = {
    {"python", read_python},       {"preload", read_preload},
    {"envs", read_variables},      {"folders", read_folders},
    {"files", read_files},         {"memory_mb", read_memory},
    {"processes", read_processes}, {"cpus", read_cpus},
    {"disk_mb", read_disk},        {"allowed_networks", read_networks},
    {"pool", read_pool},
};

static bool read_member(const struct reading *reading, const char *name, json_t *value,
                        struct error *err)
{
    AUTO(freep) char *folded = text_normalize(name);
    AUTO(buffer_free) struct buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (strcmp(folded, members[i].name) == 0)
            return json_is_null(value) || members[i].read(reading, value, err) ||
                   error_wrap(err, "%s", name);
        buffer_printf(&known, "%s%s", i > 0 ? ", " : "", members[i].name);
    }
    return error_set(err, ERROR_INVALID, "%s is not a setting; these are: %s", name, known.data);
}

/* All of them. */

static const struct blueprint *look_up(const struct blueprints *blueprints, const char *folded)
{
    for (size_t i = 0; i < blueprints->count; i++)
        for (size_t j = 0; j < blueprints->items[i].names.count; j++)
            if (strcmp(blueprints->items[i].names.items[j], folded) == 0)
                return &blueprints->items[i];
    return NULL;
}

static struct blueprint *add_like(struct blueprints *blueprints, const struct blueprint *usual)
{
    blueprints->items =
        memory_check(reallocarray(blueprints->items, blueprints->count + 1, sizeof *usual));
    struct blueprint *blueprint = &blueprints->items[blueprints->count++];
    *blueprint = (struct blueprint){
        .python = text_copy(usual->python),
        .limits = usual->limits,
        .disk_mb = usual->disk_mb,
        .pool = usual->pool,
    };
    list_add_all(&blueprint->preload, &usual->preload);
    return blueprint;
}

static bool read_blueprint(struct blueprints *blueprints, const char *name, json_t *settings,
                           const char *directory, const struct blueprint *usual, struct error *err)
{
    AUTO(freep) char *folded = text_normalize(name);
    if (folded[0] == '\0' || look_up(blueprints, folded) != NULL)
        return error_set(err, ERROR_INVALID, "its name is empty, or is that of another");
    if (!json_is_object(settings))
        return error_set(err, ERROR_INVALID, "must be an object of settings");
    const struct reading reading = {add_like(blueprints, usual), directory};
    list_add(&reading.blueprint->names, text_copy(folded));

    const char *key;
    json_t *value;
    json_object_foreach(settings, key, value)
        if (!read_member(&reading, key, value, err))
            return false;
    return true;
}

/* Files are in memory, and if they could take all of it, a full disk would kill the sandbox. */
static void settle_disk(struct blueprint *blueprint)
{
    int memory_mb = blueprint->limits.memory_mb;
    if (blueprint->disk_mb == 0)
        blueprint->disk_mb = memory_mb > 0 ? (memory_mb + 1) / 2 : DISK_MB_WITHOUT_MEMORY_LIMIT;
}

bool blueprints_read(json_t *document, const char *directory, const struct blueprint *usual,
                     struct blueprints *blueprints, struct error *err)
{
    const char *name;
    json_t *settings;
    json_object_foreach(document, name, settings)
        if (!read_blueprint(blueprints, name, settings, directory, usual, err))
            return error_wrap(err, "the template \"%s\"", name);

    static const char *const default_names[] = {"code-interpreter-v1", "base"};
    struct blueprint *built_in = NULL;
    for (size_t i = 0; i < COUNT_OF(default_names); i++) {
        if (look_up(blueprints, default_names[i]) != NULL)
            continue;
        built_in = built_in != NULL ? built_in : add_like(blueprints, usual);
        list_add(&built_in->names, text_copy(default_names[i]));
    }
    for (size_t i = 0; i < blueprints->count; i++)
        settle_disk(&blueprints->items[i]);
    return true;
}

bool blueprints_load(const char *path, const struct blueprint *usual, struct blueprints *blueprints,
                     struct error *err)
{
    if (path == NULL)
        return blueprints_read(NULL, "/", usual, blueprints, err);
    json_auto_t *document = NULL;
    AUTO(freep) char *here = getcwd(NULL, 0);
    AUTO(freep) char *absolute = system_absolute_path(path, here != NULL ? here : "/");
    return (document_load(path, &document, err) &&
            blueprints_read(document, dirname(absolute), usual, blueprints, err)) ||
           error_wrap(err, "%s", path);
}

bool blueprints_find(const struct blueprints *blueprints, const char *name,
                     const struct blueprint **found, struct error *err)
{
    AUTO(freep) char *folded = text_normalize(name);
    *found = look_up(blueprints, folded);
    if (*found != NULL)
        return true;
    AUTO(buffer_free) struct buffer known = {0};
    for (size_t i = 0; i < blueprints->count; i++)
        for (size_t j = 0; j < blueprints->items[i].names.count; j++)
            buffer_printf(&known, "%s%s", known.size ? ", " : "",
                          blueprints->items[i].names.items[j]);
    return error_set(err, ERROR_NOT_FOUND, "there is no template %.200s; these are known: %s", name,
                     buffer_text(&known));
}

void blueprints_free(struct blueprints *blueprints)
{
    for (size_t i = 0; i < blueprints->count; i++) {
        struct blueprint *blueprint = &blueprints->items[i];
        list_free(&blueprint->names);
        free(blueprint->python);
        list_free(&blueprint->preload);
        list_free(&blueprint->variables);
        list_free(&blueprint->folders);
        free(blueprint->files);
        list_free(&blueprint->layout);
    }
    free(blueprints->items);
}
