#include "server/workspace/upload_writer.h"

#include "protocol/emit.h"
#include "server/workspace/atomic_file.h"
#include "server/workspace/gunzip.h"
#include "server/workspace/metadata.h"
#include "server/workspace/multipart.h"
#include "server/workspace/paths.h"
#include "support/memory.h"

enum {
    MIB = 1024 * 1024,

    /* The part of Content-Length that is assumed to be form or gzip overhead, and not content. */
    ENCODING_ALLOWANCE = 16 * MIB,

    /* The most of a form that is not in any file. A small gzip body could expand to any amount. */
    MAX_FORM_OVERHEAD_MB = 512,

    /* Finished files keep their descriptor until the commit. Past this many, they are closed. */
    MAX_OPEN_FILES = 32,
};

struct pending_file {
    char *path; /* as the client named it, resolved; links are not followed */
    struct atomic_file content;
    STAILQ_ENTRY(pending_file) link;
};

struct upload_writer {
    const struct upload_options *options;
    struct gunzip *gunzip; /* NULL unless the body is gzipped */
    struct multipart form;
    int64_t form_size;    /* so far, after decompression */
    int64_t content_size; /* so far, of all the files together */

    STAILQ_HEAD(, pending_file) files;
    struct pending_file *current; /* NULL in a part of the form that is not a file */
    json_t *paths;                /* a set: its keys are the files' paths */
};

/* Fails if `size` is over the limit on uploads. */
static bool check_limit(const struct upload_options *options, int64_t size, struct error *err)
{
    if (options->max_mb > 0 && size > options->max_mb * (int64_t)MIB)
        return error_set(err, ERROR_TOO_LARGE, "the upload is over %d MiB (--max-upload-mb)",
                         options->max_mb);
    return true;
}

/* Chooses a file's path: the one in the URL, or else its `filename` in the form. Free *path. */
static bool resolve_target(const struct upload_options *options, const char *filename, char **path,
                           struct error *err)
{
    const char *given = options->path != NULL ? options->path : filename;
    if (given == NULL || given[0] == '\0')
        return error_set(err, ERROR_INVALID, "a file needs the parameter path, or a filename");
    if (given[strlen(given) - 1] == '/')
        return error_set(err, ERROR_INVALID, "cannot write %s: it names a directory", given);
    return identity_resolve_path(&options->identity, given, path, err);
}

static bool begin_file(void *arg, const char *field, const char *filename, struct error *err)
{
    struct upload_writer *writer = arg;
    const struct identity *identity = &writer->options->identity;
    if (strcmp(field, "file") != 0)
        return true;
    struct pending_file *file = NEW(struct pending_file);
    file->content = ATOMIC_FILE_EMPTY;
    STAILQ_INSERT_TAIL(&writer->files, file, link);
    writer->current = file;
    if (!resolve_target(writer->options, filename, &file->path, err))
        return false;

    if (json_object_get(writer->paths, file->path) != NULL)
        return error_set(err, ERROR_INVALID, "%s comes twice in this upload", file->path);
    json_object_set_new_nocheck(writer->paths, file->path, json_null());
    return atomic_file_open(&file->content, file->path, identity->account,
                            identity_is_other_user(identity), err);
}

/* Fails if the upload would take memory that processes need. Checks once for each MiB. */
static bool check_memory(const struct upload_writer *writer, size_t size, struct error *err)
{
    const struct oom_monitor *monitor = writer->options->oom_monitor;
    if (writer->content_size / MIB == (writer->content_size - (int64_t)size) / MIB)
        return true;
    if (oom_monitor_file_can_grow(monitor, writer->current->content.fd, size))
        return true;
    AUTO(freep) char *limit = oom_monitor_describe_limit(monitor);
    return error_set(err, ERROR_NO_SPACE, "cannot write %s: %s (files count as memory, and %s)",
                     writer->current->path, strerror(ENOSPC), limit);
}

static bool write_to_file(void *arg, struct span bytes, struct error *err)
{
    struct upload_writer *writer = arg;
    if (writer->current == NULL)
        return true;
    writer->content_size += (int64_t)bytes.size;
    if (!check_limit(writer->options, writer->content_size, err))
        return false;
    if (!check_memory(writer, bytes.size, err))
        return false;
    return atomic_file_write(&writer->current->content, bytes, err);
}

static bool end_file(void *arg, struct error *err)
{
    struct upload_writer *writer = arg;
    struct pending_file *file = writer->current;
    writer->current = NULL;
    if (file == NULL)
        return true;
    if (!metadata_write(file->content.fd, &writer->options->metadata))
        return path_error(err, "keep metadata with", file->path);
    if (json_object_size(writer->paths) > MAX_OPEN_FILES)
        return atomic_file_release_descriptor(&file->content, err);
    return true;
}

/* Takes the next bytes of the body, after any decompression. */
static bool add_decoded(void *arg, struct span bytes, struct error *err)
{
    struct upload_writer *writer = arg;
    if (writer->options->form_content_type == NULL)
        return write_to_file(writer, bytes, err);

    if (!multipart_parse(&writer->form, bytes, err))
        return false;
    writer->form_size += (int64_t)bytes.size;
    if (writer->form_size - writer->content_size > MAX_FORM_OVERHEAD_MB * (int64_t)MIB)
        return error_set(err, ERROR_TOO_LARGE, "the form holds over %d MiB besides its files",
                         MAX_FORM_OVERHEAD_MB);

    /* The whole form may be twice the limit on its files. */
    return check_limit(writer->options, writer->form_size / 2, err);
}

/* Refuses a body whose announced length shows that it will not fit. */
static bool check_announced_length(const struct upload_options *options, struct error *err)
{
    bool is_encoded = options->is_gzip || options->form_content_type != NULL;
    int64_t least_size = options->body_length - (is_encoded ? ENCODING_ALLOWANCE : 0);
    if (!check_limit(options, least_size, err))
        return false;
    if (options->path == NULL || least_size <= 0)
        return true;
    AUTO(freep) char *path = NULL;
    if (!resolve_target(options, NULL, &path, err))
        return false;
    return atomic_file_check_room(path, least_size, err);
}

bool upload_writer_start(const struct upload_options *options, struct upload_writer **out,
                         struct error *err)
{
    static const struct multipart_callbacks callbacks = {
        .on_part_begin = begin_file,
        .on_part_data = write_to_file,
        .on_part_end = end_file,
    };
    struct upload_writer *writer = NEW(struct upload_writer);
    *out = writer;
    writer->options = options;
    writer->paths = memory_check(json_object());
    STAILQ_INIT(&writer->files);
    if (options->is_gzip)
        writer->gunzip = gunzip_new(add_decoded, writer);

    if (!check_announced_length(options, err))
        return false;
    if (options->form_content_type == NULL)
        return begin_file(writer, "file", NULL, err);
    return multipart_init(&writer->form, options->form_content_type, &callbacks, writer, err);
}

bool upload_writer_add(struct upload_writer *writer, struct span bytes, struct error *err)
{
    if (writer->gunzip != NULL)
        return gunzip_add(writer->gunzip, bytes, err);
    return add_decoded(writer, bytes, err);
}

static bool end_body(struct upload_writer *writer, struct error *err)
{
    if (writer->gunzip != NULL && !gunzip_finish(writer->gunzip, err))
        return false;
    if (writer->options->form_content_type == NULL)
        return end_file(writer, err);
    if (!multipart_finish(&writer->form, err))
        return false;
    if (STAILQ_EMPTY(&writer->files))
        return error_set(err, ERROR_INVALID, "the form has no part with the name \"file\"");
    return true;
}

bool upload_writer_commit(struct upload_writer *writer, struct buffer *reply, struct error *err)
{
    if (!end_body(writer, err))
        return false;

    emit_begin_array(reply);
    struct pending_file *file;
    STAILQ_FOREACH(file, &writer->files, link) {
        if (!atomic_file_commit(&file->content, err))
            return false;
        atomic_file_close(&file->content);
        emit_item(reply);
        emit_begin_object(reply);
        emit_text_member(reply, "name", path_basename(file->path));
        emit_text_member(reply, "path", file->path);
        emit_text_member(reply, "type", "file");
        metadata_emit_member(reply, file->path);
        emit_end_object(reply);
    }
    emit_end_array(reply);
    return true;
}

void upload_writer_free(struct upload_writer *writer)
{
    if (writer == NULL)
        return;
    while (!STAILQ_EMPTY(&writer->files)) {
        struct pending_file *file = STAILQ_FIRST(&writer->files);
        STAILQ_REMOVE_HEAD(&writer->files, link);
        atomic_file_close(&file->content);
        free(file->path);
        free(file);
    }
    gunzip_free(writer->gunzip);
    multipart_free(&writer->form);
    json_decref(writer->paths);
    free(writer);
}
