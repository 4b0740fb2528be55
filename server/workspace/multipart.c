#include "server/workspace/multipart.h"

#include "support/memory.h"

enum {
    MAX_BOUNDARY_SIZE = 200,
    MAX_HEADERS_SIZE = 32 * 1024,
};

/* JavaScript does not escape backslashes, so a name may end in one. */
static bool ends_value(const char *quote)
{
    return quote[1] == '\0' || quote[1] == ';';
}

/* Reads a parameter's value, quoted or not, and moves past it. */
static char *take_value(const char **at)
{
    const char *text = *at;
    if (*text != '"') {
        *at = strchrnul(text, ';');
        struct span value = span_trim((struct span){text, (size_t)(*at - text)});
        return memory_check(strndup(value.data, value.size));
    }
    struct buffer value = {0};
    for (text++; *text != '\0' && *text != '"'; text++) {
        text += text[0] == '\\' && (text[1] == '\\' || (text[1] == '"' && !ends_value(text + 1)));
        buffer_add(&value, text, 1);
    }
    *at = text;
    return buffer_text(&value);
}

/* Of a header such as `form-data; name="file"`. NULL if it has no such parameter. */
static char *find_parameter(const char *header, const char *wanted)
{
    for (const char *at = header; (at = strchr(at, ';')) != NULL;) {
        at += 1 + strspn(at + 1, " \t");
        const char *name = at;
        size_t size = strcspn(at, "=;");
        at += size;
        if (*at != '=')
            continue;
        at++;
        char *value = take_value(&at);
        if (size == strlen(wanted) && strncasecmp(name, wanted, size) == 0)
            return value;
        free(value);
    }
    return NULL;
}

/* Senders write these four so, and leave every other percent sign as it is. */
static void unescape_filename(char *name)
{
    static const char *const escapes[] = {"%22\"", "%0A\n", "%0D\r", "%09\t"};
    char *out = name;
    for (const char *in = name; *in != '\0'; in++, out++) {
        size_t i = 0;
        while (i < COUNT_OF(escapes) && strncmp(in, escapes[i], 3) != 0)
            i++;
        *out = *(i < COUNT_OF(escapes) ? &escapes[i][3] : in);
        in += i < COUNT_OF(escapes) ? 2 : 0;
    }
    *out = '\0';
}

bool multipart_start(struct multipart *parser, const char *content_type,
                     const struct multipart_reader *reader, void *arg, struct error *err)
{
    AUTO(freep) char *boundary = find_parameter(content_type, "boundary");
    if (boundary == NULL || boundary[0] == '\0' || strlen(boundary) > MAX_BOUNDARY_SIZE)
        return error_set(err, ERROR_INVALID, "Content-Type needs a boundary of 1 to %d bytes",
                         MAX_BOUNDARY_SIZE);
    *parser = (struct multipart){reader, arg, .delimiter = text_format("\r\n--%s", boundary)};
    buffer_add_text(&parser->held, "\r\n"); /* which the first delimiter may lack */
    return true;
}

static bool begin_part(struct multipart *parser, struct span headers, struct error *err)
{
    static const char wanted[] = "\r\nContent-Disposition:";
    if (memchr(headers.data, '\0', headers.size) != NULL)
        return error_set(err, ERROR_INVALID, "a part's headers must not hold NUL");
    AUTO(freep) char *text = memory_check(strndup(headers.data, headers.size));
    char *disposition = strcasestr(text, wanted);
    if (disposition == NULL)
        return error_set(err, ERROR_INVALID, "a part has no Content-Disposition");
    disposition += strlen(wanted);
    *strchrnul(disposition, '\r') = '\0';

    AUTO(freep) char *name = find_parameter(disposition, "name");
    AUTO(freep) char *filename = find_parameter(disposition, "filename");
    if (filename != NULL)
        unescape_filename(filename);
    return parser->reader->begin(parser->arg, name != NULL ? name : "", filename, err);
}

static void advance(struct span *rest, size_t size)
{
    *rest = (struct span){rest->data + size, rest->size - size};
}

static bool read_headers(struct multipart *parser, struct span *rest, struct error *err)
{
    if (rest->size >= 2 && memcmp(rest->data, "--", 2) == 0) {
        parser->state = MULTIPART_EPILOGUE;
        return true;
    }
    size_t searched = rest->size < MAX_HEADERS_SIZE ? rest->size : MAX_HEADERS_SIZE;
    const char *end = memmem(rest->data, searched, "\r\n\r\n", 4);
    if (end == NULL)
        return searched < MAX_HEADERS_SIZE ||
               error_set(err, ERROR_INVALID, "a part's headers are over %d bytes",
                         MAX_HEADERS_SIZE);
    struct span headers = {rest->data, (size_t)(end - rest->data)};
    advance(rest, headers.size + 4);
    parser->state = MULTIPART_CONTENT;
    return begin_part(parser, headers, err);
}

/* A preamble is content that nobody reads. */
static bool read_content(struct multipart *parser, struct span *rest, struct error *err)
{
    bool is_read = parser->state == MULTIPART_CONTENT;
    size_t delimiter_size = strlen(parser->delimiter);
    const char *end = memmem(rest->data, rest->size, parser->delimiter, delimiter_size);
    size_t safe_size = rest->size >= delimiter_size ? rest->size - delimiter_size + 1 : 0;
    struct span content = {rest->data, end != NULL ? (size_t)(end - rest->data) : safe_size};
    advance(rest, content.size + (end != NULL ? delimiter_size : 0));
    if (end != NULL)
        parser->state = MULTIPART_HEADERS;
    return !is_read || (parser->reader->add(parser->arg, content, err) &&
                        (end == NULL || parser->reader->end(parser->arg, err)));
}

bool multipart_add(struct multipart *parser, struct span bytes, struct error *err)
{
    buffer_add(&parser->held, bytes.data, bytes.size);
    struct span rest = buffer_span(&parser->held);
    for (unsigned before = ~0U; parser->state != before && parser->state != MULTIPART_EPILOGUE;) {
        before = parser->state;
        if (!(before == MULTIPART_HEADERS ? read_headers : read_content)(parser, &rest, err))
            return false;
    }
    size_t kept = parser->state == MULTIPART_EPILOGUE ? 0 : rest.size;
    buffer_drop(&parser->held, parser->held.size - kept);
    return true;
}

bool multipart_finish(const struct multipart *parser, struct error *err)
{
    return parser->state == MULTIPART_EPILOGUE ||
           error_set(err, ERROR_INVALID, "the form ends before its last boundary");
}

void multipart_free(struct multipart *parser)
{
    free(parser->delimiter);
    buffer_free(&parser->held);
}
