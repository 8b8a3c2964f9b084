/* Folded stacks: a line for each stack, such as "server;main;parse 1500". */
#include <errno.h>
#include <inttypes.h>

#include "common/text/text.h"
#include "consumer/flame/tree.h"

/* The format has no quoting, so a semicolon is escaped as a control character is. */
static void append_name(struct tw_bytes *line, struct tw_span name) {
    for (const uint8_t *semicolon; (semicolon = memchr(name.data, ';', name.size));) {
        const size_t n_before = (size_t)(semicolon - name.data);
        tw_text_append_printable(line, tw_span_of(name.data, n_before));
        tw_bytes_printf(line, "\\x3b");
        name = tw_span_of(semicolon + 1, name.size - n_before - 1);
    }
    tw_text_append_printable(line, name);
}

/* Takes the innermost name off a line in which each ends with a semicolon. */
static void remove_name(struct tw_bytes *line) {
    const struct tw_span text = tw_bytes_span(line);
    const uint8_t *semicolon = memrchr(text.data, ';', text.size - 1);
    line->size = semicolon ? (size_t)(semicolon + 1 - text.data) : 0;
}

int tw_frame_tree_write_folded(const struct tw_frame_tree *tree, FILE *out) {
    TW_AUTO_BYTES struct tw_bytes line = {0};
    size_t n_names = 0;
    for (const struct tw_frame *frame = tree->root.children; frame && !ferror(out);
         frame = tw_frame_next(frame)) {
        for (; n_names >= frame->depth; n_names--)
            remove_name(&line);
        append_name(&line, frame->name);
        tw_bytes_append(&line, ";", 1);
        n_names++;
        if (line.failed)
            return -ENOMEM;
        if (frame->self > 0) {
            fwrite(line.data, 1, line.size - 1, out);
            fprintf(out, " %" PRIu64 "\n", frame->self);
        }
    }
    return 0;
}
