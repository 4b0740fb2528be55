/*
 * The topmost layer of every image sandbox. It has the mount points that a sandbox needs, and
 * cellrun's own files in IMAGE_CELLRUN_PATH:
 *
 *     cellrun, cellrun-*, sudo   the programs, changed by patchelf to load everything from lib/
 *     lib/                       their libraries, with the host's libc and its loader
 *     bash/, javascript/         the kernels' scripts
 *     python/                    the Python kernel, for the image's Python
 *     ipython/                   links to IPython, for an image's Python that has none
 *     venv/, host/               the host's Python, for an image that has no suitable one
 *     host-kernel/, host-lib/    the Python kernel and the libraries for that Python
 *
 * A gateway makes the layer when it first needs it, so the layer always suits the installed
 * cellrun.
 */
#pragma once

#include "gateway/storage/id_map.h"

#include <jansson.h>

/*
 * Makes the layer, with its files in `directory`/root, unless it exists. Waits if another process
 * is making it. Appends to `mounts` the pairs of a host's path and a sandbox's path that its Python
 * needs.
 */
MUST_USE bool program_layer_prepare(const char *directory, const char *python, struct id_map id_map,
                                    json_t *mounts, struct error *err);
