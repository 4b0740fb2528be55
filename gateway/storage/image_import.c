#include "gateway/storage/image_import.h"

#include "common/process/spawn.h"
#include "gateway/storage/sync.h"
#include "protocol/document.h"
#include "support/memory.h"
#include "support/system.h"
#include "support/url.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

struct importer {
    struct store *store;
    int max_mb;
    char *directory; /* becomes the layer */
    char *root;      /* in `directory` */
    long long size_bytes;
    struct image image;
};

static void importer_free(struct importer *importer)
{
    free(importer->directory);
    free(importer->root);
    image_free(&importer->image);
}

static bool has_entry(const char *directory, const char *name)
{
    AUTO(freep) char *path = text_format("%s/%s", directory, name);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Roots. */

/* `action` is one of cellrun-storage's. */
static bool unpack(struct importer *importer, const char *action, int archive_fd, struct error *err)
{
    AUTO(list_free) struct list argv = {0};
    list_add(&argv, system_beside_executable(STORAGE_PROGRAM));
    LIST_ADD(&argv, action, importer->root);
    list_add(&argv, text_format("%d", importer->max_mb));
    list_add(&argv, text_format("%lld", importer->size_bytes));
    AUTO(buffer_free) struct buffer output = {0};
    const struct spawn_plan plan = {
        .argv = argv.items, .input_fd = archive_fd, .is_own_program = true};
    if (!spawn_plan_and_wait(plan, &output, err))
        return false;
    importer->size_bytes = strtoll(buffer_text(&output), NULL, 10);
    return true;
}

static bool unpack_file(struct importer *importer, const char *action, const char *path,
                        struct error *err)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot open %s", path);
    return unpack(importer, action, fd, err);
}

/* The files go through tar, so that they get the same treatment as those of an archive. */
static bool copy_directory(struct importer *importer, const char *path, const struct stat *info,
                           struct error *err)
{
    AUTO(freep) char *real_path = realpath(path, NULL);
    if (real_path != NULL && system_is_within(importer->store->state_dir, real_path))
        return error_set(err, ERROR_INVALID, "%s holds the state directory", path);
    AUTO(list_free) struct list argv = {0};
    LIST_ADD(&argv, "tar", "--create", "--file=-", "--numeric-owner", "--one-file-system");
    if (info->st_uid != 0) /* someone has made this root without being root */
        LIST_ADD(&argv, "--owner=0", "--group=0");
    LIST_ADD(&argv, ".");

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    AUTO(closep) int reader_fd = ends[0];
    AUTO(closep) int writer_fd = ends[1];
    const struct spawn_plan plan = {.argv = argv.items,
                                    .cwd = path,
                                    .variables = &(struct list){0},
                                    .output_fd = writer_fd,
                                    .error_fd = STDERR_FILENO};
    pid_t pid;
    if (!spawn(&plan, &pid, err))
        return false;
    closep(&writer_fd);
    if (!unpack(importer, "unpack", reader_fd, err))
        return false;
    AUTO(buffer_free) struct buffer padding = {0};
    system_read(reader_fd, SMALL_FILE_SIZE, &padding);
    int status;
    if (waitpid(pid, &status, 0) < 0 || status != 0)
        return error_set(err, ERROR_INVALID, "tar could not read all of %s", path);
    return true;
}

static bool unpack_root_archive(struct importer *importer, const char *path, struct error *err)
{
    if (!unpack_file(importer, "unpack", path, err))
        return error_wrap(err, "%s", path);
    bool is_oci = has_entry(importer->root, "oci-layout");
    if (!has_entry(importer->root, "bin") && (is_oci || has_entry(importer->root, "manifest.json")))
        return error_set(err, ERROR_INVALID, "%s holds an image with layers; import %s-archive:%s",
                         path, is_oci ? "oci" : "docker", path);
    return true;
}

/* Images that skopeo reads. It copies one to a directory, with each blob named by its digest. */

/* Like Docker, we take a registry on this machine to need no TLS. */
static bool is_on_loopback(const char *reference)
{
    AUTO(freep) char *registry = image_registry(reference);
    AUTO(freep) char *host = url_host_name(registry);
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcmp(host, "localhost") == 0;
}

static bool run_skopeo(const struct importer *importer, const char *source, const char *directory,
                       struct error *err)
{
    AUTO(freep) char *skopeo = system_find_program("skopeo");
    if (skopeo == NULL)
        return error_set(
            err, ERROR_UNAVAILABLE,
            "importing this source needs skopeo; install it with `apt-get install skopeo`");
    AUTO(list_free) struct list argv = {0};
    LIST_ADD(&argv, "skopeo", "--tmpdir", importer->store->scratch_directory, "copy");
    if (text_starts_with(source, "docker://") && is_on_loopback(source + strlen("docker://")))
        LIST_ADD(&argv, "--src-tls-verify=false");
    LIST_ADD(&argv, "--", source);
    list_add(&argv, text_format("dir:%s", directory));

    /* skopeo inherits this limit, so no blob can be larger than a whole image may be. */
    const rlim_t max_bytes = (rlim_t)importer->max_mb << 20;
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){max_bytes, max_bytes});
    const struct spawn_plan plan = {.argv = argv.items, .output_fd = STDERR_FILENO};
    return spawn_plan_and_wait(plan, NULL, err);
}

/* Sets *path, which the caller frees, to the file of the blob that a manifest's entry describes. */
static bool find_blob(const char *directory, const json_t *entry, char **path, struct error *err)
{
    const char *digest = document_text(json_object_get(entry, "digest"));
    const char *colon = digest != NULL ? strchr(digest, ':') : NULL;
    if (colon == NULL || colon[1 + strspn(colon + 1, "0123456789abcdef")] != '\0')
        return error_set(err, ERROR_INVALID, "the image's manifest is not an OCI or Docker one");
    *path = text_format("%s/%s", directory, colon + 1);
    return true;
}

static bool read_variables(struct importer *importer, const char *directory, const json_t *manifest,
                           struct error *err)
{
    AUTO(freep) char *path = NULL;
    json_auto_t *config = NULL;
    if (!find_blob(directory, json_object_get(manifest, "config"), &path, err) ||
        !document_load(path, &config, err))
        return error_wrap(err, "the image's configuration");
    const json_t *assignments = json_object_get(json_object_get(config, "config"), "Env");
    json_t *variables = json_object_get(importer->image.config, "variables");
    for (size_t i = 0; i < json_array_size(assignments); i++) {
        const char *assignment = document_text(json_array_get(assignments, i));
        const char *equals = assignment != NULL ? strchr(assignment, '=') : NULL;
        if (equals != NULL && equals != assignment)
            json_object_setn_new(variables, assignment, (size_t)(equals - assignment),
                                 json_string(equals + 1));
    }
    return true;
}

static bool unpack_image(struct importer *importer, const char *source, struct error *err)
{
    AUTO(freep) char *directory = store_scratch_path(importer->store);
    if (!run_skopeo(importer, source, directory, err))
        return false;
    AUTO(freep) char *manifest_path = text_format("%s/manifest.json", directory);
    json_auto_t *manifest = NULL;
    if (!document_load(manifest_path, &manifest, err))
        return error_wrap(err, "the image's manifest");
    if (!read_variables(importer, directory, manifest, err))
        return false;

    const json_t *layers = json_object_get(manifest, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        fprintf(stderr, "Unpacking layer %zu of %zu\n", i + 1, json_array_size(layers));
        AUTO(freep) char *path = NULL;
        if (!find_blob(directory, json_array_get(layers, i), &path, err) ||
            !unpack_file(importer, "unpack-layer", path, err))
            return error_wrap(err, "layer %zu", i + 1);
    }
    return true;
}

/* Either kind. */

static bool unpack_source(struct importer *importer, const char *source, struct error *err)
{
    struct stat info;
    if (importer->image.is_pulled || stat(source, &info) < 0) {
        if (strchr(source, ':') == NULL || source[0] == '/' || source[0] == '.')
            return error_errno(err, "cannot read %s", source);
        return unpack_image(importer, source, err);
    }
    if (!S_ISDIR(info.st_mode))
        return unpack_root_archive(importer, source, err);
    if (!has_entry(source, "oci-layout"))
        return copy_directory(importer, source, &info, err);
    AUTO(freep) char *layout = text_format("oci:%s", source);
    return unpack_image(importer, layout, err);
}

static bool store_image(struct store *store, const char *name, const char *source, bool is_pulled,
                        int max_mb, struct error *err)
{
    AUTO(importer_free)
    struct importer importer = {
        .store = store,
        .max_mb = max_mb,
        .directory = store_scratch_path(store),
        .image = {.config = json_pack("{s{}}", "variables"), .is_pulled = is_pulled},
    };
    importer.root = text_format("%s/root", importer.directory);
    if (mkdir(importer.directory, 0700) < 0)
        return error_errno(err, "cannot make %s", importer.directory);
    if (!id_map_make_directory(store->id_map, importer.root, err) ||
        !unpack_source(&importer, source, err))
        return false;
    return layer_add(store, importer.directory, NULL, 0, &importer.image.layer, err) &&
           store_sync(store, STORE_FILES, err) &&
           image_save(store, name, &importer.image, importer.size_bytes, err);
}

bool image_import(struct store *store, const char *name, const char *source, int max_mb,
                  struct error *err)
{
    return store_image(store, name, source, false, max_mb, err);
}

bool image_pull(struct store *store, const char *name, int max_mb, struct error *err)
{
    AUTO(freep) char *source = text_format("docker://%s", name);
    return store_image(store, name, source, true, max_mb, err);
}
