/* The command line, a word on each line of the input; and the same text as /proc/PID/cgroup. */
#include "cli/serve_settings.h"
#include "support/tests/fuzzing.h"

static void fuzz(struct span input)
{
    AUTO(freep) char *text = memory_check(strndup(input.data, input.size));
    AUTO(cgroup_parents_free) struct cgroup_parents homes = cgroup_find_parents("/dev/null", text);
    require(homes.paths[CONTROLLER_NONE] == NULL);
    /* These would read a file, or look a name up. */
    if (strstr(text, "--token-file") != NULL || strstr(text, "--envd-url") != NULL)
        return;

    AUTO(list_free) struct list words = fuzz_lines(input, 1);
    AUTO(serve_settings_free) struct serve_settings settings = {0};
    struct error err;
    if (options_parse(serve_options, words.items, &settings, &err))
        require(settings.quotas.timeout_ms >= 0 && settings.max_body_mb > 0 &&
                limits_cpus_are_valid(settings.quotas.limits.cpus));
}
