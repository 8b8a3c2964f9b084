#include "common/config/config.h"

#include <errno.h>

#include "common/config/parser.h"
#include "common/config/schema.h"
#include "common/text/text.h"

/* A binary config shows a control byte this early: a tag, a length, and the tag within. */
enum {
    TELLING_BYTES = 4
};

/* The tags of `data_sources` and of a buffer's `size_kb` are such bytes, so every binary config
 * that could record has one. Text has none, bar the odd accident. */
static bool has_control_byte(struct tw_span content) {
    for (size_t i = 0; i < content.size; i++)
        if (content.data[i] < '\t' || (content.data[i] > '\r' && content.data[i] < ' '))
            return true;
    return false;
}

static bool is_binary(struct tw_span content) {
    return has_control_byte(content) && tw_schema_accepts(tw_schema_trace_config, content);
}

static int deliver(struct tw_span encoded, const char *name, struct tw_bytes *binary,
                   struct tw_error *error) {
    if (encoded.size == 0)
        return tw_error_set(error, -EINVAL, "%s sets nothing; add buffers and data_sources", name);
    if (encoded.size > TW_CONFIG_MAX_BINARY_BYTES)
        return tw_error_set(error, -EFBIG,
                            "%s takes %zu bytes in binary form, and a request to the service holds "
                            "%d; shorten its longest lists and strings",
                            name, encoded.size, TW_CONFIG_MAX_BINARY_BYTES);
    tw_bytes_append(binary, encoded.data, encoded.size);
    return binary->failed ? tw_error_no_memory(error) : 0;
}

/* For content in which a line and a column would explain nothing. */
static int check_is_text(struct tw_span content, const char *name, struct tw_error *error) {
    if (content.size > TW_CONFIG_MAX_TEXT_BYTES)
        return tw_error_set(error, -EFBIG,
                            "%s is larger than the %zu MiB that a config may be; "
                            "check that it is the right file",
                            name, TW_CONFIG_MAX_TEXT_BYTES / TW_MIB);
    if (is_binary(content))
        return tw_error_set(error, -EINVAL, "%s is a binary config; do not ask for text", name);
    if (has_control_byte(tw_span_of(content.data, TW_MIN(content.size, TELLING_BYTES))))
        return tw_error_set(error, -EINVAL,
                            "%s is neither UTF-8 text nor a whole binary TraceConfig; save text "
                            "as UTF-8 rather than UTF-16, or encode the binary again",
                            name);
    return 0;
}

int tw_config_load_text(struct tw_span content, const char *name, struct tw_bytes *binary,
                        struct tw_bytes *warnings, struct tw_error *error) {
    const struct tw_printable shown = tw_printable(tw_span_of_text(name));
    struct tw_lexer lexer = {.source = content.size ? content : tw_span_of_text(""),
                             .name = shown.text,
                             .warnings = warnings,
                             .error = error};
    TW_AUTO_BYTES struct tw_bytes encoded = {0};
    int rc = check_is_text(content, shown.text, error);
    if (rc == 0)
        rc = tw_lexer_start(&lexer);
    if (rc == 0)
        rc = tw_config_parse(&lexer, &encoded);
    return rc < 0 ? rc : deliver(tw_bytes_span(&encoded), shown.text, binary, error);
}

int tw_config_load(struct tw_span content, const char *name, struct tw_bytes *binary,
                   struct tw_bytes *warnings, struct tw_error *error) {
    if (content.size <= TW_CONFIG_MAX_TEXT_BYTES && is_binary(content))
        return deliver(content, tw_printable(tw_span_of_text(name)).text, binary, error);
    return tw_config_load_text(content, name, binary, warnings, error);
}

int tw_config_read(int fd, struct tw_bytes *content) {
    while (content->size <= TW_CONFIG_MAX_TEXT_BYTES) {
        uint8_t *room = tw_bytes_reserve(content, 64 * TW_KIB);
        if (!room)
            return -ENOMEM;
        const ssize_t got = read(fd, room, 64 * TW_KIB);
        if (got <= 0)
            return got < 0 ? -errno : 0;
        content->size += (size_t)got;
    }
    return 0;
}
