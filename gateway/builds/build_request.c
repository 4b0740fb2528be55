#include "gateway/builds/build_request.h"

#include "gateway/storage/images.h"
#include "protocol/document.h"
#include "support/memory.h"

#include <ctype.h>
#include <sys/stat.h>

enum {
    MAX_STEPS = 1000,
    MAX_USER_NAME_SIZE = 32,
    HASH_DIGITS = 64,
};

/* Returns a copy of a command, with LF for each CRLF. The caller frees it. */
static char *copy_command(const char *text)
{
    struct buffer command = {0};
    buffer_add_lines(&command, span_of(text));
    return buffer_text(&command);
}

static void trim(char *text)
{
    struct span trimmed = span_trim(span_of(text));
    memmove(text, trimmed.data, trimmed.size);
    text[trimmed.size] = '\0';
}

bool build_check_files_hash(const char *hash, struct error *err)
{
    if (hash == NULL || strlen(hash) != HASH_DIGITS ||
        strspn(hash, "0123456789abcdef") != HASH_DIGITS)
        return error_set(err, ERROR_INVALID, "the hash of the files must be %d hex digits",
                         HASH_DIGITS);
    return true;
}

/* Checking one type of step. Each may also tidy the arguments. */

static bool check_run(struct build_step *step, struct error *err)
{
    char *command = copy_command(step->args.items[0]);
    free(step->args.items[0]);
    step->args.items[0] = command;
    trim(step->args.items[1]);
    return true;
}

static bool check_copy(struct build_step *step, struct error *err)
{
    trim(step->args.items[2]);
    char *mode = step->args.items[3];
    trim(mode);
    if (mode[strspn(mode, "01234567")] != '\0' || strtoul(mode, NULL, 8) > ALLPERMS)
        return error_set(err, ERROR_INVALID, "the mode must be in octal, such as 0755");
    return build_check_files_hash(step->files_hash, err);
}

static bool check_env(struct build_step *step, struct error *err)
{
    if (step->args.count % 2 != 0)
        return error_set(err, ERROR_INVALID, "each name needs a value");
    for (size_t i = 0; i < step->args.count; i += 2) {
        char *name = step->args.items[i];
        trim(name);
        if (name[0] == '\0' || strchr(name, '=') != NULL)
            return error_set(err, ERROR_INVALID, "\"%.200s\" is not a variable's name", name);
    }
    return true;
}

static bool check_workdir(struct build_step *step, struct error *err)
{
    trim(step->args.items[0]);
    if (step->args.items[0][0] == '\0')
        return error_set(err, ERROR_INVALID, "the path is empty");
    return true;
}

/*
 * The name will go in /etc/passwd. A Dockerfile may add :GROUP, but a user always has its own
 * groups here.
 */
static bool check_user(struct build_step *step, struct error *err)
{
    char *name = step->args.items[0];
    *strchrnul(name, ':') = '\0';
    trim(name);
    bool is_valid =
        name[0] != '\0' && name[0] != '-' && name[0] != '.' && strlen(name) <= MAX_USER_NAME_SIZE;
    for (const char *at = name; *at != '\0'; at++)
        if (!isalnum((unsigned char)*at) && strchr("._-", *at) == NULL)
            is_valid = false;
    if (!is_valid)
        return error_set(err, ERROR_INVALID,
                         "\"%.200s\" is not a user's name, which has up to %d ASCII letters, "
                         "digits, \".\", \"_\" and \"-\"",
                         name, MAX_USER_NAME_SIZE);
    return true;
}

static const struct {
    const char *name;
    size_t required_count;
    size_t full_count; /* "" stands for those that are left out; 0 for any number */
    bool (*check)(struct build_step *step, struct error *err);
} step_types[] = {
    [STEP_RUN] = {"RUN", 1, 2, check_run},    [STEP_COPY] = {"COPY", 2, 4, check_copy},
    [STEP_ENV] = {"ENV", 0, 0, check_env},    [STEP_WORKDIR] = {"WORKDIR", 1, 1, check_workdir},
    [STEP_USER] = {"USER", 1, 1, check_user},
};

const char *step_type_name(enum step_type type)
{
    return step_types[type].name;
}

/* Steps. */

static bool read_type(const json_t *object, enum step_type *type, struct error *err)
{
    const char *given = document_text(json_object_get(object, "type"));
    AUTO(freep) char *name = text_normalize(given != NULL ? given : "");
    for (*type = 0; *type < COUNT_OF(step_types); ++*type)
        if (strcasecmp(name, step_types[*type].name) == 0)
            return true;
    return error_set(err, ERROR_INVALID, "the type must be RUN, COPY, ENV, WORKDIR or USER");
}

static bool read_args(const json_t *args, struct build_step *step, struct error *err)
{
    size_t required_count = step_types[step->type].required_count;
    size_t full_count = step_types[step->type].full_count;
    for (size_t i = 0; i < (full_count > 0 ? full_count : json_array_size(args)); i++) {
        const json_t *value = json_array_get(args, i);
        bool is_left_out = i >= required_count && (value == NULL || json_is_null(value));
        if (!is_left_out && document_text(value) == NULL)
            return error_set(err, ERROR_INVALID, "argument %zu must be a string without NUL",
                             i + 1);
        LIST_ADD(&step->args, is_left_out ? "" : document_text(value));
    }
    return true;
}

static bool read_step(const json_t *object, struct build_step *step, struct error *err)
{
    const char *hash;
    if (!read_type(object, &step->type, err) ||
        !document_optional_text(object, "filesHash", &hash, err))
        return false;
    if (hash != NULL && step->type == STEP_COPY)
        step->files_hash = text_normalize(hash);
    step->is_forced = json_is_true(json_object_get(object, "force"));
    if (!read_args(json_object_get(object, "args"), step, err) ||
        !step_types[step->type].check(step, err))
        return error_wrap(err, "%s", step_type_name(step->type));
    return true;
}

static bool read_steps(const json_t *steps, struct build_request *request, struct error *err)
{
    if (steps != NULL && !json_is_null(steps) && !json_is_array(steps))
        return error_set(err, ERROR_MALFORMED, "steps must be an array");
    if (json_array_size(steps) > MAX_STEPS)
        return error_set(err, ERROR_INVALID, "a build may have %d steps at most", MAX_STEPS);
    request->step_count = json_array_size(steps);
    request->steps = memory_check(calloc(request->step_count + 1, sizeof *request->steps));
    for (size_t i = 0; i < request->step_count; i++)
        if (!read_step(json_array_get(steps, i), &request->steps[i], err))
            return error_wrap(err, "step %zu", i + 1);
    return true;
}

/* The rest. */

static bool read_credentials(const json_t *registry, char **credentials, struct error *err)
{
    if (registry == NULL || json_is_null(registry))
        return true;
    const char *user = document_text(json_object_get(registry, "username"));
    const char *password = document_text(json_object_get(registry, "password"));
    const char *google_key = document_text(json_object_get(registry, "serviceAccountJson"));
    if (google_key != NULL)
        *credentials = text_format("_json_key:%s", google_key);
    else if (user != NULL && password != NULL)
        *credentials = text_format("%s:%s", user, password);
    else
        return error_set(err, ERROR_INVALID,
                         "fromImageRegistry needs a username and a password; for ECR, those "
                         "are AWS and the output of `aws ecr get-login-password`");
    return true;
}

static bool read_base(const json_t *object, struct build_request *request, struct error *err)
{
    const char *image;
    const char *template;
    if (!document_optional_text(object, "fromImage", &image, err) ||
        !document_optional_text(object, "fromTemplate", &template, err))
        return false;
    if (image != NULL && template != NULL)
        return error_set(err, ERROR_INVALID, "give fromImage or fromTemplate, but not both");
    text_replace(&request->from_template, template);
    if (template == NULL &&
        !image_parse_name(image != NULL ? image : BUILD_DEFAULT_IMAGE, &request->from_image, err))
        return error_wrap(err, "fromImage");
    return read_credentials(json_object_get(object, "fromImageRegistry"), &request->credentials,
                            err);
}

static bool read_command(const json_t *object, const char *name, char **command, struct error *err)
{
    const char *text;
    if (!document_optional_text(object, name, &text, err))
        return false;
    *command = text != NULL ? copy_command(text) : NULL;
    return true;
}

bool build_request_parse(struct span body, struct build_request *request, struct error *err)
{
    json_auto_t *object = NULL;
    if (!document_parse(body, &object, err))
        return error_wrap(err, "the body");
    request->is_forced = json_is_true(json_object_get(object, "force"));
    return read_base(object, request, err) &&
           read_steps(json_object_get(object, "steps"), request, err) &&
           read_command(object, "startCmd", &request->start, err) &&
           read_command(object, "readyCmd", &request->ready, err);
}

void build_request_free(struct build_request *request)
{
    for (size_t i = 0; i < request->step_count; i++) {
        list_free(&request->steps[i].args);
        free(request->steps[i].files_hash);
    }
    free(request->steps);
    free(request->from_image);
    free(request->from_template);
    free(request->credentials);
    free(request->start);
    free(request->ready);
    *request = (struct build_request){0};
}
