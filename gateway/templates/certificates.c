#include "gateway/templates/certificates.h"

#include "gateway/templates/etc.h"
#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>

/* Reads a file in PEM format, and leaves out each block that is a private key. */
static bool read_public_part(const char *path, struct buffer *public_part, struct error *err)
{
    AUTO(buffer_free) struct buffer contents = {0};
    if (!system_read_file(path, SMALL_FILE_SIZE, &contents))
        return error_errno(err, "cannot read %s", path);
    bool is_in_key = false;
    for (char *rest = buffer_text(&contents), *line; (line = strsep(&rest, "\n")) != NULL;) {
        if (strstr(line, "PRIVATE KEY-----") != NULL)
            is_in_key = strstr(line, "-----END ") == NULL;
        else if (!is_in_key)
            buffer_printf(public_part, "%s%s", line, rest != NULL ? "\n" : "");
    }
    return true;
}

/* Copies the files in `path` that hold certificates. They keep their names, which are hashes. */
static bool copy_directory(const char *path, const char *etc_directory, const char *name,
                           struct error *err)
{
    DIR *directory = opendir(path);
    if (directory == NULL)
        return error_errno(err, "cannot read %s", path);
    bool is_copied = true;
    for (struct dirent *entry; is_copied && (entry = readdir(directory)) != NULL;) {
        AUTO(freep) char *original = text_format("%s/%s", path, entry->d_name);
        AUTO(freep) char *copy = text_format("%s/%s", name, entry->d_name);
        AUTO(buffer_free) struct buffer text = {0};
        struct error ignored;
        bool is_file = entry->d_type != DT_FIFO && read_public_part(original, &text, &ignored);
        if (is_file && strstr(buffer_text(&text), "CERTIFICATE-----") != NULL)
            is_copied = etc_write(etc_directory, copy, buffer_span(&text), err);
    }
    closedir(directory);
    return is_copied;
}

bool certificates_copy(const char *path, const char *etc_directory, char **copy, struct error *err)
{
    AUTO(freep) char *real_path = realpath(path, NULL);
    if (real_path == NULL)
        return error_errno(err, "cannot read %s", path);
    AUTO(freep) char *name = text_format(ETC_CERTIFICATES_NAME "%s", real_path);
    *copy = text_format("/etc/%s", name);
    if (system_can_enter(real_path))
        return copy_directory(real_path, etc_directory, name, err);
    AUTO(buffer_free) struct buffer text = {0};
    if (!read_public_part(real_path, &text, err))
        return false;
    return etc_write(etc_directory, name, buffer_span(&text), err);
}
