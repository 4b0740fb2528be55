#include "server/workspace/multipart.h"

#include "support/memory.h"

enum {
    MAX_BOUNDARY_SIZE = 200,
    MAX_HEADERS_SIZE = 32 * 1024,
    PERCENT_ESCAPE_SIZE = 3,
};

/*
 * Returns true if `text`, inside a quoted value, starts with an escaped backslash or quote.
 * JavaScript clients do not escape backslashes, so a value may end in one. A quote at the end of
 * the parameter therefore closes the value, even after a backslash.
 */
static bool is_backslash_escape(const char *text)
{
    if (text[0] != '\\')
        return false;
    if (text[1] == '"')
        return text[2] != '\0' && text[2] != ';';
    return text[1] == '\\';
}

/* Returns a copy of the quoted or unquoted parameter value at *at, and moves *at to its end. */
static char *parse_parameter_value(const char **at)
{
    const char *text = *at;
    if (*text != '"') {
        *at = strchrnul(text, ';');
        struct span value = span_trim((struct span){text, (size_t)(*at - text)});
        return memory_check(strndup(value.data, value.size));
    }
    struct buffer value = {0};
    for (text++; *text != '\0' && *text != '"'; text++) {
        if (is_backslash_escape(text))
            text++;
        buffer_add(&value, text, 1);
    }
    *at = text;
    return buffer_text(&value);
}

/*
 * Returns the value of the parameter `wanted` in a header value such as `form-data; name="file"`,
 * or NULL if there is no such parameter. The caller frees the value.
 */
static char *find_parameter(const char *header, const char *wanted)
{
    for (const char *at = strchr(header, ';'); at != NULL; at = strchr(at, ';')) {
        at += 1 + strspn(at + 1, " \t");
        const char *name = at;
        size_t name_size = strcspn(at, "=;");
        at += name_size;
        if (*at != '=')
            continue;
        at++;
        char *value = parse_parameter_value(&at);
        if (name_size == strlen(wanted) && strncasecmp(name, wanted, name_size) == 0)
            return value;
        free(value);
    }
    return NULL;
}

/*
 * Returns the character that the percent escape at `text` stands for, or NUL if there is no escape.
 * Clients escape only these four characters in a filename, and send every other "%" as it is.
 */
static char decode_percent_escape(const char *text)
{
    static const struct {
        const char *escape;
        char character;
    } escapes[] = {{"%22", '"'}, {"%0A", '\n'}, {"%0D", '\r'}, {"%09", '\t'}};
    for (size_t i = 0; i < COUNT_OF(escapes); i++)
        if (text_starts_with(text, escapes[i].escape))
            return escapes[i].character;
    return '\0';
}

/* Decodes the percent escapes of a filename, in place. */
static void unescape_filename(char *filename)
{
    char *out = filename;
    for (const char *in = filename; *in != '\0'; out++) {
        char decoded = decode_percent_escape(in);
        if (decoded != '\0') {
            *out = decoded;
            in += PERCENT_ESCAPE_SIZE;
        } else {
            *out = *in;
            in++;
        }
    }
    *out = '\0';
}

bool multipart_init(struct multipart *parser, const char *content_type,
                    const struct multipart_callbacks *callbacks, void *arg, struct error *err)
{
    AUTO(freep) char *boundary = find_parameter(content_type, "boundary");
    if (boundary == NULL || boundary[0] == '\0' || strlen(boundary) > MAX_BOUNDARY_SIZE)
        return error_set(err, ERROR_INVALID, "Content-Type needs a boundary of 1 to %d bytes",
                         MAX_BOUNDARY_SIZE);
    *parser = (struct multipart){
        .callbacks = callbacks,
        .arg = arg,
        .delimiter = text_format("\r\n--%s", boundary),
        .state = MULTIPART_PREAMBLE,
    };

    /* A delimiter at the very start of the body has no CRLF before it, so supply one. */
    buffer_add_text(&parser->pending, "\r\n");
    return true;
}

/* Finds a part's name and filename in its headers, and passes them to on_part_begin. */
static bool begin_part(struct multipart *parser, struct span headers, struct error *err)
{
    static const char header_start[] = "\r\nContent-Disposition:";
    if (memchr(headers.data, '\0', headers.size) != NULL)
        return error_set(err, ERROR_INVALID, "a part's headers must not hold NUL");
    AUTO(freep) char *text = memory_check(strndup(headers.data, headers.size));
    char *disposition = strcasestr(text, header_start);
    if (disposition == NULL)
        return error_set(err, ERROR_INVALID, "a part has no Content-Disposition");
    disposition += strlen(header_start);
    *strchrnul(disposition, '\r') = '\0';

    AUTO(freep) char *name = find_parameter(disposition, "name");
    AUTO(freep) char *filename = find_parameter(disposition, "filename");
    if (filename != NULL)
        unescape_filename(filename);
    return parser->callbacks->on_part_begin(parser->arg, name != NULL ? name : "", filename, err);
}

static void advance(struct span *rest, size_t size)
{
    rest->data += size;
    rest->size -= size;
}

/*
 * Parses what follows a delimiter: the "--" that closes the form, or a part's headers. Consumes
 * nothing while the headers are incomplete.
 */
static bool parse_headers(struct multipart *parser, struct span *rest, struct error *err)
{
    if (rest->size >= 2 && memcmp(rest->data, "--", 2) == 0) {
        parser->state = MULTIPART_EPILOGUE;
        return true;
    }
    size_t search_size = rest->size < MAX_HEADERS_SIZE ? rest->size : MAX_HEADERS_SIZE;
    const char *end = memmem(rest->data, search_size, "\r\n\r\n", 4);
    if (end == NULL && search_size == MAX_HEADERS_SIZE)
        return error_set(err, ERROR_INVALID, "a part's headers are over %d bytes",
                         MAX_HEADERS_SIZE);
    if (end == NULL)
        return true;

    struct span headers = {rest->data, (size_t)(end - rest->data)};
    advance(rest, headers.size + 4);
    parser->state = MULTIPART_CONTENT;
    return begin_part(parser, headers, err);
}

/*
 * Consumes a part's content, or the preamble, up to and including the next delimiter. The preamble
 * is discarded. If there is no delimiter yet, leaves the last bytes, which may be the start of one.
 */
static bool parse_content(struct multipart *parser, struct span *rest, struct error *err)
{
    bool is_preamble = parser->state == MULTIPART_PREAMBLE;
    size_t delimiter_size = strlen(parser->delimiter);
    const char *delimiter = memmem(rest->data, rest->size, parser->delimiter, delimiter_size);
    struct span content = {.data = rest->data};
    if (delimiter != NULL) {
        content.size = (size_t)(delimiter - rest->data);
        advance(rest, content.size + delimiter_size);
        parser->state = MULTIPART_HEADERS;
    } else if (rest->size >= delimiter_size) {
        content.size = rest->size - delimiter_size + 1;
        advance(rest, content.size);
    }

    if (is_preamble)
        return true;
    if (!parser->callbacks->on_part_data(parser->arg, content, err))
        return false;
    if (delimiter == NULL)
        return true;
    return parser->callbacks->on_part_end(parser->arg, err);
}

bool multipart_parse(struct multipart *parser, struct span bytes, struct error *err)
{
    buffer_add(&parser->pending, bytes.data, bytes.size);
    struct span rest = buffer_span(&parser->pending);
    while (parser->state != MULTIPART_EPILOGUE) {
        enum multipart_state old_state = parser->state;
        bool is_valid = old_state == MULTIPART_HEADERS ? parse_headers(parser, &rest, err)
                                                       : parse_content(parser, &rest, err);
        if (!is_valid)
            return false;
        if (parser->state == old_state) /* more input is needed */
            break;
    }
    size_t kept_size = parser->state == MULTIPART_EPILOGUE ? 0 : rest.size;
    buffer_drop(&parser->pending, parser->pending.size - kept_size);
    return true;
}

bool multipart_finish(const struct multipart *parser, struct error *err)
{
    if (parser->state != MULTIPART_EPILOGUE)
        return error_set(err, ERROR_INVALID, "the form ends before its last boundary");
    return true;
}

void multipart_free(struct multipart *parser)
{
    free(parser->delimiter);
    buffer_free(&parser->pending);
}
