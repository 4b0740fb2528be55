/* Fuzzes the readers of connection files and kernelspecs, including placeholders and variables. */
#include "protocol/connection.h"
#include "protocol/kernelspec.h"
#include "support/system.h"
#include "support/tests/fuzzing.h"

#include <fcntl.h>

static void fuzz(struct span input)
{
    AUTO(closep) int fd = open("kernel.json", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    require(system_write(fd, input));

    struct error err;
    AUTO(kernelspec_free) struct kernelspec spec = {0};
    if (kernelspec_load(".", &spec, &err)) {
        AUTO(list_free) struct list command = kernelspec_command(&spec, "file");
        require(command.count == spec.argv.count && command.count > 0);
    }
    struct connection connection;
    if (connection_load("kernel.json", &connection, &err))
        free(connection_endpoint(&connection, CHANNEL_SHELL));
}
