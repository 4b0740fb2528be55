#include "gateway/api/template_uploads.h"

#include "common/http/reply.h"
#include "gateway/api/body_file.h"
#include "gateway/builds/build_request.h"
#include "protocol/emit.h"
#include "protocol/secret.h"
#include "support/memory.h"
#include "support/system.h"
#include "support/url.h"

#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <sys/stat.h>
#include <time.h>

enum {
    URL_LIFETIME_S = 3600
};

/* The caller frees the signature. */
static char *sign(const char *api_key, const char *hash, long expires_s)
{
    AUTO(freep) char *message = text_format("upload %s %ld", hash, expires_s);
    crypto_auth_hmacsha256_state state;
    unsigned char code[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)api_key, strlen(api_key));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)message, strlen(message));
    crypto_auth_hmacsha256_final(&state, code);
    char digits[2 * sizeof code + 1];
    return text_copy(sodium_bin2hex(digits, sizeof digits, code, sizeof code));
}

/* Sets *hash, which the caller frees, to the end of the request's path. */
static bool read_hash(const struct http_request *request, char **hash, struct error *err)
{
    *hash = text_normalize(strrchr(request->path, '/') + 1);
    return build_check_files_hash(*hash, err);
}

/* The offer. */

static char *make_url(const struct control *control, const struct http_request *request,
                      const char *hash)
{
    bool is_https = request->is_encrypted ||
                    http_headers_have_token(request->headers, "X-Forwarded-Proto", "https");
    const char *host = http_header(request, "Host");
    long expires_s = time(NULL) + URL_LIFETIME_S;
    AUTO(freep) char *id = url_encode(request->id);
    AUTO(freep) char *signature = sign(control->api_key, hash, expires_s);
    return text_format("%s://%s/templates/%s/files/%s?expires=%ld&signature=%s",
                       is_https ? "https" : "http", host != NULL ? host : "localhost", id, hash,
                       expires_s, signature);
}

bool template_uploads_offer(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    struct store *store;
    AUTO(freep) char *hash = NULL;
    AUTO(freep) char *template_id = NULL;
    if (!read_hash(request, &hash, err) || !catalog_existing_store(control->catalog, &store, err) ||
        !records_find_template(store, request->id, &template_id, err))
        return false;
    AUTO(freep) char *path = system_absolute_path(hash, store->uploads_directory);
    AUTO(freep) char *url = make_url(control, request, hash);
    struct buffer json = {0};
    emit_begin_object(&json);
    emit_bool_member(&json, "present",
                     utimensat(AT_FDCWD, path, NULL, 0) == 0); /* so that pruning spares it */
    emit_text_member(&json, "url", url);
    emit_end_object(&json);
    http_reply_buffer(request, HTTP_STATUS_CREATED, "application/json", &json);
    return true;
}

/* The upload. */

struct upload {
    struct http_request *request;
    char *path;
};

static void on_received(void *arg, char *received_path)
{
    AUTO(freep) struct upload *upload = arg;
    AUTO(freep) char *path = upload->path;
    AUTO(freep) char *scratch_path = received_path;
    if (scratch_path == NULL)
        return;
    if (rename(scratch_path, path) == 0) {
        http_reply_text(upload->request, HTTP_STATUS_OK, "");
        return;
    }
    struct error err;
    error_errno(&err, "cannot store the files");
    unlink(scratch_path);
    http_reply_json_error(upload->request, &err);
}

static bool check_signature(const struct control *control, const struct http_request *request,
                            const char *hash, struct error *err)
{
    long expires_s = 0;
    AUTO(freep) char *given = NULL;
    if (!http_number_parameter(request, "expires", 0, LONG_MAX, &expires_s, err) ||
        !http_parameter(request, "signature", &given, err))
        return false;
    AUTO(freep) char *signature = sign(control->api_key, hash, expires_s);
    if (!secret_equals(signature, given) || expires_s < time(NULL))
        return error_set(err, ERROR_UNAUTHENTICATED, "the upload's URL is wrong, or has expired");
    return true;
}

static bool handle_upload(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    struct planner *planner = control->catalog->planner;
    AUTO(freep) char *hash = NULL;
    if (!read_hash(request, &hash, err) || !check_signature(control, request, hash, err) ||
        !planner_open_store(planner, err))
        return false;
    struct error too_large;
    error_set(&too_large, ERROR_TOO_LARGE,
              "the files are over the limit of %d MiB (--max-image-mb)", control->max_upload_mb);
    struct upload *upload = NEW(struct upload);
    *upload =
        (struct upload){request, system_absolute_path(hash, planner->store->uploads_directory)};
    const struct body_file_spec spec = {
        .max_bytes = (long long)control->max_upload_mb << 20,
        .too_large = &too_large,
        .done = on_received,
        .arg = upload,
    };
    if (body_file_receive(planner->store, request, spec, err))
        return true;
    on_received(upload, NULL);
    return false;
}

void template_uploads_add_route(struct http_server *server, struct control *control)
{
    static const struct http_route routes[] = {
        {HTTP_METHOD_PUT, "/templates/{id}/files/*", handle_upload}, {0}};
    static const struct http_api api = {
        .routes = routes, .refuse = http_reply_json_error, .streams_bodies = true};
    http_server_add_api(server, &api, control);
}
