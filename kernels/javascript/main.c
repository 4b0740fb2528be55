/* cellrun-node: the JavaScript and TypeScript kernel. */
#include "kernels/javascript/engine.h"
#include "support/log.h"

#include <getopt.h>

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"node", required_argument, NULL, 'n'},
        {"typescript", no_argument, NULL, 't'},
        {0},
    };
    AUTO(node_free) struct node node = {.program = "node", .language = "javascript"};
    char *connection_file = NULL;
    int option;
    while ((option = getopt_long(argc, argv, "f:", options, NULL)) != -1 && option != '?') {
        if (option == 'n')
            node.program = optarg;
        else if (option == 't')
            node.language = "typescript";
        else
            connection_file = optarg;
    }
    if (option == '?' || connection_file == NULL) {
        log_line("usage: cellrun-node [--node PATH] [--typescript] -f CONNECTION_FILE");
        return EXIT_FAILURE;
    }
    return runtime_run(&node_engine, &node, connection_file);
}
