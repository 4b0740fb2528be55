/* Directories that the options of every sandbox must mount, as paths inside the sandbox. */
#pragma once

/* Holds cellrun's programs. */
#define SANDBOX_CELLRUN_PATH "/opt/sandbox/cellrun"

/* The init process copies the contents of this one over the sandbox's root. */
#define SANDBOX_SKELETON_PATH "/opt/sandbox/seed"
