/* The main function of cellrun-node, the Jupyter kernel for JavaScript and TypeScript. */
#include "kernels/javascript/engine.h"
#include "support/log.h"

#include <getopt.h>

/* Applies the options to `node`. Returns the connection file, or NULL on a usage error. */
static const char *parse_arguments(int argc, char **argv, struct node *node)
{
    static const struct option options[] = {
        {.name = "node", .has_arg = required_argument, .val = 'n'},
        {.name = "typescript", .has_arg = no_argument, .val = 't'},
        {0},
    };
    const char *connection_file = NULL;
    for (;;) {
        switch (getopt_long(argc, argv, "f:", options, NULL)) {
        case 'n':
            node->program = optarg;
            break;
        case 't':
            node->language = "typescript";
            break;
        case 'f':
            connection_file = optarg;
            break;
        case -1:
            return connection_file;
        default:
            return NULL;
        }
    }
}

int main(int argc, char **argv)
{
    AUTO(node_free) struct node node = {.program = "node", .language = "javascript"};
    const char *connection_file = parse_arguments(argc, argv, &node);
    if (connection_file == NULL) {
        log_line("usage: cellrun-node [--node PATH] [--typescript] -f CONNECTION_FILE");
        return EXIT_FAILURE;
    }
    return runtime_run(&node_engine, &node, connection_file);
}
