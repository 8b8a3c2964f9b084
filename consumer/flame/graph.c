/* The flame graph: one SVG file with the root on top. It is a whole picture without its script, as
 * in an <img>. The script reads all it needs from the frames, so no name is ever written as code.
 */
#include <errno.h>
#include <inttypes.h>

#include "common/base/checksum.h"
#include "common/text/text.h"
#include "common/text/units.h"
#include "consumer/flame/tree.h"

/* In pixels. graph.js has the same margin and padding. */
enum {
    WIDTH = 1000,
    MARGIN = 12,
    HEADER_HEIGHT = 64,
    ROW_HEIGHT = 20,
    LABEL_PADDING = 4,
};

static const double character_width = 7.25; /* of the monospaced labels */

/* What keeps a browser quick. The lightest frames go first, and still count in their parents. */
enum {
    MAX_FRAMES = 20000,
    MAX_ROWS = 1000,
    MAX_NAME_BYTES = 1024,
};

static const unsigned char style[] = {
#include "graph.css.inc"
};

static const unsigned char script[] = {
#include "graph.js.inc"
};

static const uint32_t hues[] = {0xf5a97f, 0xb9d68b, 0xf2c76e, 0x93c4ea, 0xf19c99,
                                0xb9b4ee, 0x8fd0ba, 0xe7a9d0, 0xdfd67e, 0xe2b98f};

struct graph {
    const struct tw_frame_tree *tree;
    FILE *out;
    struct tw_bytes text;                   /* scratch */
    struct tw_span modules[TW_COUNT(hues)]; /* that have taken each hue */
};

static bool is_continuation(uint8_t byte) {
    return (byte & 0xc0) == 0x80;
}

/* Any bytes as one line of valid UTF-8, which lasts until the next call. */
static struct tw_span printable(struct graph *graph, struct tw_span raw) {
    size_t size = TW_MIN(raw.size, (size_t)MAX_NAME_BYTES);
    for (int i = 0; i < 3 && size < raw.size && is_continuation(raw.data[size]); i++)
        size--;
    graph->text.size = 0;
    tw_text_append_printable(&graph->text, tw_span_of(raw.data, size));
    if (size < raw.size)
        tw_bytes_printf(&graph->text, "…");
    return tw_bytes_span(&graph->text);
}

/* Takes printable text. XML forbids U+FFFE and U+FFFF, even as references. */
static void put_escaped(FILE *out, struct tw_span text) {
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t *at = text.data + i;
        if (*at == '<' || *at == '>' || *at == '&') {
            fprintf(out, "&#%d;", *at);
        } else if (text.size - i >= 3 && at[0] == 0xef && at[1] == 0xbf && at[2] >= 0xbe) {
            fprintf(out, "\\xef\\xbf\\x%02x", at[2]);
            i += 2;
        } else {
            putc(*at, out);
        }
    }
}

static void put_text(struct graph *graph, struct tw_span raw) {
    put_escaped(graph->out, printable(graph, raw));
}

static struct tw_span first_characters(struct tw_span text, size_t count) {
    size_t size = 0;
    for (; size < text.size; size++)
        if (!is_continuation(text.data[size]) && count-- == 0)
            break;
    return tw_span_of(text.data, size);
}

/* As much of the name as fits; graph.js does the same as it zooms. */
static void put_label(struct graph *graph, struct tw_span raw, double width) {
    const size_t room = (size_t)(TW_MAX(width - 2 * LABEL_PADDING, 0) / character_width);
    const struct tw_span name = printable(graph, raw);
    if (first_characters(name, room).size == name.size) {
        put_escaped(graph->out, name);
    } else if (room >= 3) {
        put_escaped(graph->out, first_characters(name, room - 1));
        fputs("…", graph->out);
    }
}

static double share_of(const struct graph *graph, uint64_t weight) {
    return (double)weight / (double)graph->tree->root.total;
}

static struct tw_quantity format_weight(const struct graph *graph, uint64_t weight) {
    return tw_format_weight(weight, graph->tree->weighs_time);
}

/* A function has its module's hue, which is unique while there are enough. A slice has its name's.
 */
static uint32_t hue_of(struct graph *graph, const struct tw_frame *frame) {
    for (size_t i = 0; i < TW_COUNT(hues) && frame->module.size > 0; i++) {
        if (!graph->modules[i].data)
            graph->modules[i] = frame->module;
        if (tw_span_equal(graph->modules[i], frame->module))
            return hues[i];
    }
    return hues[tw_checksum(frame->module.size > 0 ? frame->module : frame->name) % TW_COUNT(hues)];
}

/* The shade tells neighbours apart. */
static uint32_t colour_of(struct graph *graph, const struct tw_frame *frame) {
    if (frame->kind != TW_FRAME_NAMED)
        return frame->kind == TW_FRAME_GROUP ? 0xc9d3df : 0xdcd9d3;
    const uint32_t hue = hue_of(graph, frame);
    const uint32_t percent_white = (tw_checksum(frame->name) >> 8) % 36;
    uint32_t colour = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        const uint32_t channel = hue >> shift & 0xff;
        colour |= (channel + (0xff - channel) * percent_white / 100) << shift;
    }
    return colour;
}

/* Lines of text, the first of which is the name. */
static void put_tooltip(struct graph *graph, const struct tw_frame *frame) {
    fputs("<title>", graph->out);
    put_text(graph, frame->name);
    if (frame->module.size > 0) {
        fputs("\nin ", graph->out);
        put_text(graph, frame->module);
    }
    fprintf(graph->out, "\ntotal %s (%.2f%%), self %s (%.2f%%)</title>",
            format_weight(graph, frame->total).text, 100 * share_of(graph, frame->total),
            format_weight(graph, frame->self).text, 100 * share_of(graph, frame->self));
}

/* A nested <svg> clips its label, however wide the font turns out to be. */
static void put_frame(struct graph *graph, const struct tw_frame *frame) {
    const double width = share_of(graph, frame->total) * (WIDTH - 2 * MARGIN);
    fprintf(graph->out,
            "<svg x=\"%.2f\" y=\"%zu\" width=\"%.2f\" height=\"%d\" data-depth=\"%zu\" "
            "data-start=\"%" PRIu64 "\" data-total=\"%" PRIu64 "\"%s>",
            MARGIN + share_of(graph, frame->start) * (WIDTH - 2 * MARGIN),
            HEADER_HEIGHT + frame->depth * ROW_HEIGHT, width, ROW_HEIGHT, frame->depth,
            frame->start, frame->total, width < 0.25 ? " class=\"hidden\"" : "");
    put_tooltip(graph, frame);
    fprintf(graph->out,
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#%06" PRIx32 "\"/>"
            "<text x=\"%d\" y=\"14\">",
            colour_of(graph, frame), LABEL_PADDING);
    put_label(graph, frame->name, width);
    fputs("</text></svg>\n", graph->out);
}

static bool is_drawn(const struct tw_frame *frame) {
    return frame->rank < MAX_FRAMES && frame->depth < MAX_ROWS;
}

static void put_header(struct graph *graph, struct tw_span title, struct tw_span subject) {
    size_t n_rows = 0, n_left_out = 0;
    for (const struct tw_frame *frame = &graph->tree->root; frame; frame = tw_frame_next(frame)) {
        if (is_drawn(frame))
            n_rows = TW_MAX(n_rows, frame->depth + 1);
        else
            n_left_out++;
    }
    FILE *out = graph->out;
    const size_t height = HEADER_HEIGHT + n_rows * ROW_HEIGHT + MARGIN;
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
            "viewBox=\"0 0 %d %zu\">\n<title>",
            WIDTH, height, WIDTH, height);
    put_text(graph, title);
    fprintf(out,
            "</title>\n<style><![CDATA[\n%.*s]]></style>\n"
            "<rect id=\"paper\" width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
            "<text id=\"heading\" x=\"%d\" y=\"28\">",
            (int)sizeof style, (const char *)style, MARGIN);
    put_text(graph, title);
    fprintf(out, "</text>\n<text id=\"subject\" x=\"%d\" y=\"49\">%s in ", MARGIN,
            format_weight(graph, graph->tree->root.total).text);
    put_text(graph, subject);
    if (n_left_out > 0)
        fprintf(out, "; frames too light or deep to draw: %zu", n_left_out);
    fputs("</text>\n", out);
}

int tw_frame_tree_write_graph(const struct tw_frame_tree *tree, struct tw_span title,
                              struct tw_span subject, FILE *out) {
    struct graph graph = {.tree = tree, .out = out};
    put_header(&graph, title, subject);
    fputs("<g id=\"frames\">\n", out);
    for (const struct tw_frame *frame = &tree->root; frame; frame = tw_frame_next(frame))
        if (is_drawn(frame))
            put_frame(&graph, frame);
    fprintf(out, "</g>\n<script><![CDATA[\n%.*s]]></script>\n</svg>\n", (int)sizeof script,
            (const char *)script);
    const int rc = graph.text.failed ? -ENOMEM : 0;
    tw_bytes_deinit(&graph.text);
    return rc;
}
