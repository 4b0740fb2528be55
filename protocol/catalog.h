/* The installed kernelspecs, in the places where Jupyter looks for them. */
#pragma once

#include "support/list.h"

/* The directory for the user's own kernelspecs; NULL without a home. The caller frees it. */
char *catalog_user_directory(void);

/* The same for the environment at `prefix`. */
char *catalog_prefix_directory(const char *prefix);

/*
 * The directories of all kernelspecs, each ending in its name. Of several with one name the first
 * counts, in this order: JUPYTER_PATH, the user's own, those of the Python environment at `prefix`,
 * the system's. The caller frees the list.
 */
struct list catalog_list(const char *prefix);

/* Borrows the entry of that name, in any letter case; NULL if there is none. */
const char *catalog_find(const struct list *catalog, const char *name);
