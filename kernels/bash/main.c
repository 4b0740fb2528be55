/* The main function of cellrun-bash, the Jupyter kernel for Bash. */
#include "kernels/bash/engine.h"
#include "support/log.h"

int main(int argc, char **argv)
{
    if (argc != 3 || strcmp(argv[1], "-f") != 0) {
        log_line("usage: cellrun-bash -f CONNECTION_FILE");
        return EXIT_FAILURE;
    }
    AUTO(shell_free) struct shell shell = {0};
    return runtime_run(&bash_engine, &shell, argv[2]);
}
