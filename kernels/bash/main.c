/* The main function of cellrun-bash, the Jupyter kernel for Bash. */
#include "kernels/bash/engine.h"
#include "support/log.h"
#include "support/memory.h"

#include <libgen.h>

int main(int argc, char **argv)
{
    if (argc != 3 || strcmp(argv[1], "-f") != 0) {
        log_line("usage: cellrun-bash -f CONNECTION_FILE");
        return EXIT_FAILURE;
    }
    /* The server gives each kernel a directory of its own for the connection file. */
    AUTO(freep) char *path = text_copy(argv[2]);
    AUTO(shell_free) struct shell shell = {.tool_directory = dirname(path)};
    return runtime_run(&bash_engine, &shell, argv[2]);
}
