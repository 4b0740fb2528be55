/*
 * Finds the installed kernelspecs, by searching the directories that Jupyter searches. The server
 * uses the catalog to offer third-party kernels, and the CLI uses it to decide where to install a
 * kernelspec. kernelspec.h reads the kernelspecs that are found here.
 */
#pragma once

#include "support/list.h"

/*
 * Returns the directory for the user's own kernelspecs, or NULL if none of JUPYTER_DATA_DIR,
 * XDG_DATA_HOME and HOME is set. The caller frees the path.
 */
char *catalog_user_directory(void);

/* Returns PREFIX/share/jupyter/kernels. The caller frees the path. */
char *catalog_prefix_directory(const char *prefix);

/*
 * Returns the catalog: the absolute path of each kernelspec's directory, whose last component is
 * the kernelspec's name. The caller frees the list.
 *
 * The search covers JUPYTER_PATH, the user's directory, the Python environment at `prefix`, and the
 * system's directories, in that order. Of several kernelspecs with one name, the first is listed.
 */
struct list catalog_list(const char *prefix);

/*
 * Returns the directory of the kernelspec called `name`, ignoring case, or NULL if there is none.
 * The catalog owns the string.
 */
const char *catalog_find(const struct list *catalog, const char *name);
