#include "server/workspace/identity.h"

#include "common/http/request.h"
#include "server/workspace/paths.h"
#include "support/memory.h"

#include <pwd.h>
#include <sodium.h>

/* Sets *name to the user that the request names, or to NULL. The caller frees it in any case. */
static bool read_username(struct http_request *request, char **name, struct error *err)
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
    *strchrnul(*name, ':') = '\0'; /* the password is ignored */
    return true;
}

static bool can_switch_user(void)
{
    return geteuid() == 0 && !account_has_one_id();
}

/*
 * Returns true if `name` stands for the default account. Programs written for E2B's sandboxes
 * routinely name "user" or "root", so both mean the default account wherever the server cannot
 * switch to a real account of that name.
 */
static bool means_default_account(const struct account *default_account, const char *name)
{
    if (name == NULL || name[0] == '\0')
        return true;
    if (strcmp(name, "root") == 0)
        return !can_switch_user();
    if (default_account->name != NULL && strcmp(name, default_account->name) == 0)
        return true;
    if (strcmp(name, "user") == 0)
        return !can_switch_user() || getpwnam(name) == NULL;
    return false;
}

bool identity_from_request(const struct workspace *workspace, struct http_request *request,
                           struct identity *identity, struct error *err)
{
    const struct account *configured = workspace->settings.account;
    *identity = (struct identity){
        .account = configured->name != NULL ? configured : &workspace->own_account,
        .worker_account = workspace->settings.allows_any_user ? NULL : configured,
        .home = workspace->settings.home,
        .workdir = workspace->settings.workdir,
    };
    if (workspace->is_closed)
        return error_set(err, ERROR_UNAVAILABLE, "the server is shutting down");

    AUTO(freep) char *name = NULL;
    if (!read_username(request, &name, err))
        return false;
    if (means_default_account(identity->account, name))
        return true;
    if (account_is_other(identity->worker_account))
        return error_set(err, ERROR_UNAUTHENTICATED,
                         "this server acts as %s alone (--user), and so not as %s",
                         configured->name, name);
    if (!account_find(name, &identity->named_account, err)) {
        err->kind = ERROR_UNAUTHENTICATED;
        return false;
    }
    if (workspace->settings.allows_any_user)
        account_adapt_to_one_id(&identity->named_account);
    identity->account = &identity->named_account;
    identity->home = identity->named_account.home;
    return true;
}

bool identity_resolve_path(const struct identity *identity, const char *given, char **path,
                           struct error *err)
{
    bool starts_at_home = identity->workdir == NULL || given[0] == '~';
    return path_resolve(given, starts_at_home ? identity->home : identity->workdir, path, err);
}

bool identity_is_other_user(const struct identity *identity)
{
    return identity->named_account.name != NULL;
}

void identity_free(struct identity *identity)
{
    account_free(&identity->named_account);
}
