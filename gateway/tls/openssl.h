/* Cleanup functions and error messages for OpenSSL. */
#pragma once

#include "support/buffer.h"

#include <openssl/err.h>
#include <openssl/pem.h>

static inline void bio_freep(BIO **bio)
{
    BIO_free(*bio);
}

/* Returns the contents of a memory BIO, which still owns them. */
static inline struct span bio_span(BIO *bio)
{
    char *data = NULL;
    long size = BIO_get_mem_data(bio, &data);
    return (struct span){data, (size_t)size};
}

/* Returns the first cause of this thread's latest failure in OpenSSL, and forgets the failure. */
static inline const char *openssl_take_error(void)
{
    unsigned long code = ERR_peek_error();
    ERR_clear_error();
    if (ERR_SYSTEM_ERROR(code))
        return strerror(ERR_GET_REASON(code));
    const char *reason = ERR_reason_error_string(code);
    return reason != NULL ? reason : "OpenSSL gives no reason";
}

/* A pem_password_cb. Without it, OpenSSL would ask on the terminal for an encrypted key's password.
 */
static inline int openssl_refuse_password(char *password, int size, int is_writing, void *arg)
{
    return -1;
}
