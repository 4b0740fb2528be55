#include "cli/transcript.h"

#include "protocol/e2b/results.h"
#include "protocol/scan.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>

static const struct image_format {
    const char *key; /* and the file's extension */
    bool is_base64;
} image_formats[] = {{"png", true}, {"jpeg", true}, {"svg", false}, {"pdf", true}};

static void print(struct transcript *transcript, int fd, struct span text)
{
    if (!system_write(fd, text) && fd == STDOUT_FILENO)
        transcript->output_errno = errno;
    if (fd == STDOUT_FILENO && text.size > 0)
        transcript->is_mid_line = text.data[text.size - 1] != '\n';
}

static void print_line(struct transcript *transcript, int fd, struct span text)
{
    if (transcript->is_mid_line && fd == STDOUT_FILENO)
        print(transcript, fd, span_of("\n"));
    print(transcript, fd, text);
    if (text.size == 0 || text.data[text.size - 1] != '\n')
        print(transcript, fd, span_of("\n"));
}

static bool decode_base64(struct buffer *text)
{
    AUTO(buffer_free) struct buffer encoded = *text;
    *text = (struct buffer){0};
    unsigned char *room = (unsigned char *)buffer_reserve(text, encoded.size + 1);
    return sodium_base642bin(room, encoded.size, buffer_text(&encoded), encoded.size, "\r\n",
                             &text->size, NULL, sodium_base64_VARIANT_ORIGINAL) == 0;
}

static void save_image(struct transcript *transcript, const struct image_format *format,
                       struct buffer *image)
{
    const char *directory = transcript->image_directory != NULL ? transcript->image_directory : ".";
    AUTO(freep) char *path = NULL;
    AUTO(closep) int fd = -1;
    errno = format->is_base64 && !decode_base64(image) ? EILSEQ : EEXIST;
    for (int number = 1; fd < 0 && errno == EEXIST; number++) {
        free(path);
        path = text_format("%s/image-%d.%s", directory, number, format->key);
        fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    if (fd >= 0 && system_write(fd, buffer_span(image))) {
        print_line(transcript, STDOUT_FILENO, span_of(path));
        return;
    }
    log_line("cannot save an image in %s: %s; see --image-dir", directory, strerror(errno));
    transcript->status = EXIT_FAILURE;
}

/* Saves a result's image if it has one, and else prints its plainest form of text. */
static void add_result(struct transcript *transcript, struct span event)
{
    AUTO(buffer_free) struct buffer content = {0};
    for (size_t i = 0; i < COUNT_OF(image_formats); i++) {
        scan_decode(scan_member(event, image_formats[i].key), &content);
        if (content.size > 0) {
            save_image(transcript, &image_formats[i], &content);
            return;
        }
    }
    results_decode_text(event, &content);
    if (content.size == 0 && scan_member(event, "extra").size > strlen("{}"))
        log_line("a result has neither text nor an image; --json shows it");
    else
        print_line(transcript, STDOUT_FILENO, buffer_span(&content));
}

/*
 * Returns the exit status that an error event stands for (sys.exit, or Bash's last status), or -1.
 */
static int find_status(struct span event)
{
    struct span name = scan_member(event, "name");
    if (!scan_is(name, "SystemExit") && !scan_is(name, "ExitStatus"))
        return -1;
    AUTO(buffer_free) struct buffer value = {0};
    scan_decode(scan_member(event, "value"), &value);
    if (scan_is(scan_member(event, "value"), "None"))
        return EXIT_SUCCESS;
    char *end;
    long status = strtol(buffer_text(&value), &end, 10);
    return *end == '\0' && status >= 0 && status <= UINT8_MAX ? (int)status : -1;
}

static void add_error(struct transcript *transcript, struct span event)
{
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(scan_member(event, "traceback"), &text);
    if (text.size == 0) {
        scan_decode(scan_member(event, "name"), &text);
        buffer_add_text(&text, ": ");
        scan_decode(scan_member(event, "value"), &text);
    }
    print_line(transcript, STDERR_FILENO, buffer_span(&text));
}

static void add_text(struct transcript *transcript, struct span event, int fd)
{
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(scan_member(event, "text"), &text);
    print(transcript, fd, buffer_span(&text));
}

void transcript_add(void *arg, struct span event)
{
    struct transcript *transcript = arg;
    struct span type = scan_member(event, "type");
    bool is_error = scan_is(type, "error");
    int asked_status = is_error ? find_status(event) : -1;
    if (is_error && asked_status != EXIT_SUCCESS)
        transcript->status = asked_status > 0 ? asked_status : EXIT_FAILURE;
    if (scan_is(type, "end_of_execution"))
        transcript->has_ended = true;
    if (transcript->as_json)
        print_line(transcript, STDOUT_FILENO, event);
    else if (scan_is(type, "stdout") || scan_is(type, "stderr"))
        add_text(transcript, event, scan_is(type, "stdout") ? STDOUT_FILENO : STDERR_FILENO);
    else if (scan_is(type, "result"))
        add_result(transcript, event);
    else if (is_error && asked_status < 0)
        add_error(transcript, event);
    else if (scan_is(type, "events_lost"))
        log_line(
            "some output is missing here, because the server no longer has it (--max-kept-mb)");
}

bool transcript_check_complete(const struct transcript *transcript, struct error *err)
{
    errno = transcript->output_errno;
    if (errno != 0)
        return error_errno(err, "cannot write to stdout");
    if (!transcript->has_ended)
        return error_set(err, ERROR_INVALID,
                         "the reply ended before the cell did; is that cellrun?");
    return true;
}

void transcript_free(struct transcript *transcript)
{
    free(transcript->image_directory);
}
