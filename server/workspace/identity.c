#include "server/workspace/identity.h"

#include "common/http/request.h"
#include "support/memory.h"

#include <pwd.h>
#include <sodium.h>

static bool read_name(struct evhttp_request *request, char **name, struct error *err)
{
    static const char scheme[] = "Basic ";
    const char *header = http_header(request, "Authorization");
    if (!http_parameter(request, "username", name, err))
        return false;
    if (*name != NULL || header == NULL || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return true;

    const char *encoded = header + strlen(scheme);
    *name = memory_check(calloc(1, strlen(encoded) + 1));
    if (sodium_base642bin((unsigned char *)*name, strlen(encoded), encoded, strlen(encoded), " ",
                          NULL, NULL, sodium_base64_VARIANT_ORIGINAL) < 0)
        return error_set(err, ERROR_UNAUTHENTICATED,
                         "Authorization: Basic must be followed by base64");
    *strchrnul(*name, ':') = '\0';
    return true;
}

/* Programs written for E2B's sandboxes name `user` and `root` without a thought. */
static bool means_default(const struct account *usual, const char *name)
{
    bool is_root = geteuid() == 0;
    if (name == NULL || name[0] == '\0')
        return true;
    if (strcmp(name, "root") == 0)
        return !is_root;
    return (usual->name != NULL && strcmp(name, usual->name) == 0) ||
           (strcmp(name, "user") == 0 && (!is_root || getpwnam(name) == NULL));
}

bool visitor_identify(const struct workspace *workspace, struct evhttp_request *request,
                      struct visitor *visitor, struct error *err)
{
    const struct account *given = workspace->settings.account;
    *visitor = (struct visitor){
        .account = given->name != NULL ? given : &workspace->own_account,
        .rights = given,
        .home = workspace->settings.home,
    };
    AUTO(freep) char *name = NULL;
    if (workspace->is_closed)
        return error_set(err, ERROR_UNAVAILABLE, "the server is shutting down");
    if (!read_name(request, &name, err))
        return false;
    if (means_default(visitor->account, name))
        return true;
    if (account_is_other(given))
        return error_set(err, ERROR_UNAUTHENTICATED,
                         "this server acts as %s alone (--user), and so not as %s", given->name,
                         name);
    if (!account_find(name, &visitor->named, err)) {
        err->kind = ERROR_UNAUTHENTICATED;
        return false;
    }
    visitor->account = &visitor->named;
    visitor->home = visitor->named.home;
    return true;
}

void visitor_free(struct visitor *visitor)
{
    account_free(&visitor->named);
}
