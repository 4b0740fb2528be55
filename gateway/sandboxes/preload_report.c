#include "gateway/sandboxes/preload_report.h"

#include "support/log.h"
#include "support/memory.h"

enum {
    MAX_LINE_SIZE = 2000 /* the rest of a longer line is dropped */
};

void preload_report_init(struct preload_report *report, const struct sandbox_template *template)
{
    *report = (struct preload_report){.template = template};
    for (size_t i = 0; i < template->preload.count; i++) {
        list_remove(&report->unreported, template->preload.items[i]); /* it may be named twice */
        LIST_ADD(&report->unreported, template->preload.items[i]);
    }
    for (size_t i = 0; i < template->missing_preload.count; i++)
        list_remove(&report->unreported, template->missing_preload.items[i]);
}

void preload_report_free(struct preload_report *report)
{
    list_free(&report->unreported);
    list_free(&report->failed);
}

bool preload_report_is_complete(const struct preload_report *report)
{
    return report->has_finished || report->unreported.count == 0;
}

/* The lines that matter here are written by server/pool/fork_server_manager.c. */
static void read_line(struct preload_report *report, const char *line)
{
    static const char copy_failed[] = "cellrun: the inherited fork server failed: ";
    if (text_starts_with(line, copy_failed) && !report->has_reported_failed_copy) {
        log_line("warning: a sandbox of \"%s\" starts slowly, because its copy of the shared fork "
                 "server failed: %s",
                 report->template->names.items[0], line + strlen(copy_failed));
        report->has_reported_failed_copy = true;
    }
    if (text_starts_with(line, "cellrun: preloaded "))
        report->has_finished = true;

    for (size_t i = 0; i < report->unreported.count; i++) {
        const char *module = report->unreported.items[i];
        AUTO(freep) char *start = text_format("cellrun: left %s out of the preload: ", module);
        if (!text_starts_with(line, start))
            continue;
        log_line("warning: the template \"%s\" cannot preload \"%s\": %s",
                 report->template->names.items[0], module, line + strlen(start));
        LIST_ADD(&report->failed, module);
        list_remove(&report->unreported, module);
        return;
    }
}

void preload_report_read(struct preload_report *report, struct buffer *line, struct span bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i] == '\n') {
            read_line(report, buffer_text(line));
            buffer_clear(line);
        } else if (line->size < MAX_LINE_SIZE) {
            buffer_add(line, &bytes.data[i], 1);
        }
    }
}
