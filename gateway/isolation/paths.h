/* Where cellrun's own files are, as paths inside a sandbox. */
#pragma once

/* The options of every sandbox under bubblewrap must mount these two. */
#define SANDBOX_CELLRUN_PATH "/opt/sandbox/cellrun" /* cellrun's programs */
#define SANDBOX_SKELETON_PATH "/opt/sandbox/seed"   /* is copied over the sandbox's root */

#define SANDBOX_VENV_PATH "/opt/sandbox/venv" /* comes from the skeleton */

/* A sandbox that starts from saved files gets a file of its own there, as if it had booted. */
#define SANDBOX_BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"

/* An image sandbox has these. gateway/container/program_layer.h describes the first. */
#define IMAGE_CELLRUN_PATH "/.cellrun"
#define IMAGE_VENV_PATH IMAGE_CELLRUN_PATH "/venv"   /* the host's Python */
#define IMAGE_ETC_PATH IMAGE_CELLRUN_PATH "/etc"     /* the host's registry settings */
#define IMAGE_FILES_PATH IMAGE_CELLRUN_PATH "/files" /* files to copy in */
#define IMAGE_RUN_PATH IMAGE_CELLRUN_PATH "/run"     /* under gVisor, holds the server's socket */

/* In IMAGE_RUN_PATH. The second appears once the socket listens. */
#define IMAGE_SOCKET_NAME "socket"
#define IMAGE_LISTENING_NAME "listening"
