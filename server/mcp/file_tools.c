/*
 * The tools read_file and write_file. They run on a worker, with the rights of the kernels' user.
 */
#include "protocol/emit.h"
#include "protocol/utf8.h"
#include "server/mcp/internal.h"
#include "server/mcp/output.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    MAX_IMAGE_FILE_SIZE = OUTPUT_MAX_IMAGES_SIZE / 4 * 3
};

struct file_call {
    struct work work;
    struct mcp_call *call; /* NULL once it has been cancelled; the worker does not use it */
    char *path;
    json_t *text; /* to write */
    off_t offset;
    struct buffer content; /* the result's open array */
};

/* A pipe or a device could block the worker for ever. */
static bool open_file(const char *path, int flags, int *fd, struct stat *info, struct error *err)
{
    *fd = open(path, flags | O_NONBLOCK | O_CLOEXEC, 0666);
    if (*fd < 0 || fstat(*fd, info) < 0)
        return error_errno(err, "Cannot open %.1000s", path);
    if (!S_ISREG(info->st_mode))
        return error_set(err, ERROR_INVALID, "%.1000s is not a file; to list a directory, run ls",
                         path);
    return true;
}

/* Reading. */

/* Returns NULL unless the bytes start a PNG or a JPEG file. */
static const char *image_type_of(const char *bytes)
{
    if (text_starts_with(bytes, "\x89PNG\r\n"))
        return "image/png";
    return text_starts_with(bytes, "\xff\xd8\xff") ? "image/jpeg" : NULL;
}

static bool add_image(struct file_call *file, int fd, const char *type, struct error *err)
{
    AUTO(buffer_free) struct buffer bytes = {0};
    if (!system_read(fd, MAX_IMAGE_FILE_SIZE, &bytes))
        return error_errno(err, "Cannot read %.1000s, an image that may have up to %d bytes",
                           file->path, MAX_IMAGE_FILE_SIZE);
    emit_begin_object(&file->content);
    emit_text_member(&file->content, "type", "image");
    emit_text_member(&file->content, "mimeType", type);
    emit_key(&file->content, "data");
    emit_base64(&file->content, buffer_span(&bytes));
    emit_end_object(&file->content);
    return true;
}

/* Accepts characters that are cut at either end, as a part of a file may have them. */
static bool is_text(struct span bytes)
{
    bytes.size = utf8_complete_size(bytes);
    for (int i = 1; i < UTF8_MAX_SIZE && bytes.size > 0 && utf8_is_continuation(*bytes.data); i++)
        bytes = (struct span){bytes.data + 1, bytes.size - 1};
    json_auto_t *checked = json_stringn(bytes.data, bytes.size);
    return checked != NULL && memchr(bytes.data, '\0', bytes.size) == NULL;
}

static bool read_file(struct work *work, struct error *err)
{
    struct file_call *file = CONTAINER_OF(work, struct file_call, work);
    AUTO(closep) int fd = -1;
    struct stat info;
    if (!open_file(file->path, O_RDONLY, &fd, &info, err))
        return false;
    AUTO(buffer_free) struct buffer text = {0};
    ssize_t size =
        pread(fd, buffer_reserve(&text, OUTPUT_MAX_TEXT_SIZE), OUTPUT_MAX_TEXT_SIZE, file->offset);
    if (size < 0)
        return error_errno(err, "Cannot read %.1000s", file->path);
    text.size = (size_t)size;
    if (file->offset == 0 && image_type_of(buffer_text(&text)) != NULL)
        return add_image(file, fd, image_type_of(text.data), err);
    if (!is_text((struct span){buffer_text(&text), text.size}))
        return error_set(err, ERROR_INVALID,
                         "%.1000s is not UTF-8 text, a PNG or a JPEG; read it with run_code",
                         file->path);

    if (file->offset + size < info.st_size) {
        text.size = utf8_complete_size(buffer_span(&text));
        buffer_printf(&text, "\n[The file has %lld bytes. To go on, read from the offset %lld.]",
                      (long long)info.st_size, (long long)file->offset + (long long)text.size);
    } else if (size == 0) {
        buffer_printf(&text, "[There is nothing to read. The file has %lld bytes.]",
                      (long long)info.st_size);
    }
    mcp_add_text_block(&file->content, buffer_span(&text));
    return true;
}

/* Writing. */

static bool write_file(struct work *work, struct error *err)
{
    struct file_call *file = CONTAINER_OF(work, struct file_call, work);
    AUTO(freep) char *parent = text_copy(file->path);
    if (!files_make_directories(dirname(parent)))
        return error_errno(err, "Cannot make the directory of %.1000s", file->path);
    AUTO(closep) int fd = -1;
    struct stat info;
    if (!open_file(file->path, O_WRONLY | O_CREAT | O_TRUNC, &fd, &info, err))
        return false;
    const struct span text = {json_string_value(file->text), json_string_length(file->text)};
    if (!system_write(fd, text))
        return error_errno(err, "Cannot write %.1000s", file->path);
    AUTO(freep) char *report = text_format("Wrote %zu bytes to %s", text.size, file->path);
    mcp_add_text_block(&file->content, span_of(report));
    return true;
}

/* Either call. */

static void on_done(struct work *work, const struct error *err)
{
    AUTO(freep) struct file_call *file = CONTAINER_OF(work, struct file_call, work);
    emit_end_array(&file->content);
    if (file->call != NULL && err != NULL)
        mcp_call_fail(file->call, err);
    else if (file->call != NULL)
        mcp_call_finish(file->call, buffer_span(&file->content), false);
    json_decref(file->text);
    buffer_free(&file->content);
    free(file->path);
}

static void on_cancel(void *arg)
{
    struct file_call *file = arg;
    file->call = NULL;
}

/* Expands a leading "~/" as a cell would. The caller frees the path. */
static char *resolve_path(const struct context_settings *settings, const char *path)
{
    if (!text_starts_with(path, "~/"))
        return system_absolute_path(path, settings->cwd);
    AUTO(list_free) struct list variables = {0};
    supervisor_add_variables(settings->supervisor, settings->cwd, &variables);
    const char *home = system_variable("HOME", settings->cwd);
    for (size_t i = 0; i < variables.count; i++)
        if (text_starts_with(variables.items[i], "HOME="))
            home = variables.items[i] + strlen("HOME=");
    return text_format("%s%s", home, path + strlen("~"));
}

static bool start(const struct mcp *mcp, struct mcp_call *call,
                  bool (*run)(struct work *work, struct error *err), struct error *err)
{
    const struct context_settings *settings = registry_settings(mcp->registry);
    const char *path = mcp_call_text(call, "path");
    if (path == NULL)
        return error_set(err, ERROR_INVALID, "The path is empty");
    struct file_call *file = NEW(struct file_call);
    *file = (struct file_call){
        .work = {.run = run, .done = on_done, .account = mcp->scratch.account},
        .call = call,
        .path = resolve_path(settings, path),
        .text = json_incref(json_object_get(call->arguments, "content")),
        .offset = (off_t)MIN(json_number_value(json_object_get(call->arguments, "offset")), 1e18),
    };
    emit_begin_array(&file->content);
    call->on_cancel = on_cancel;
    call->arg = file;
    worker_pool_submit(settings->supervisor->workers, &file->work);
    return true;
}

bool file_tools_start_read(struct mcp *mcp, struct mcp_call *call, struct error *err)
{
    return start(mcp, call, read_file, err);
}

bool file_tools_start_write(struct mcp *mcp, struct mcp_call *call, struct error *err)
{
    return start(mcp, call, write_file, err);
}
