#include "consumer/flame/tree.h"

#include <errno.h>

struct tw_frame *tw_frame_tree_obtain(struct tw_frame_tree *tree, struct tw_frame *parent,
                                      enum tw_frame_kind kind, const struct tw_trace_name *name) {
    if (!parent || !name)
        return NULL;
    struct tw_frame *frame = tw_id_map_obtain(
        &tree->frames, (struct tw_id){(uintptr_t)parent, name->index}, sizeof *frame);
    if (frame && !frame->parent) {
        frame->kind = kind;
        frame->name = name->text;
        frame->parent = parent;
        frame->depth = parent->depth + 1;
    }
    return frame;
}

static int heaviest_first(const void *left, const void *right) {
    const struct tw_frame *a = *(const struct tw_frame *const *)left;
    const struct tw_frame *b = *(const struct tw_frame *const *)right;
    if (a->total != b->total)
        return a->total > b->total ? -1 : 1;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return tw_text_compare(a->name, b->name);
}

/* A frame was added after its parent, so going backwards meets it first. */
static void add_up(struct tw_frame **frames, size_t count) {
    while (count-- > 0) {
        struct tw_frame *frame = frames[count];
        frame->total = tw_weight_sum(frame->total, frame->self);
        frame->parent->total = tw_weight_sum(frame->parent->total, frame->total);
    }
}

static void place_children(struct tw_frame *parent) {
    uint64_t start = parent->start;
    for (struct tw_frame *child = parent->children; child; child = child->sibling) {
        child->start = start;
        start = tw_weight_sum(start, child->total);
    }
}

int tw_frame_tree_finish(struct tw_frame_tree *tree) {
    TW_AUTO_FREE struct tw_frame **frames =
        calloc(tw_id_map_count(&tree->frames) + 1, sizeof(struct tw_frame *));
    if (!frames)
        return -ENOMEM;
    size_t count = 0;
    TW_ID_MAP_FOREACH(struct tw_frame, frame, &tree->frames)
        frames[count++] = frame;
    add_up(frames, count);
    qsort(frames, count, sizeof(struct tw_frame *), heaviest_first);
    while (count > 0 && frames[count - 1]->total == 0)
        count--;

    for (size_t i = count; i-- > 0;) {
        frames[i]->rank = i + 1;
        frames[i]->sibling = frames[i]->parent->children;
        frames[i]->parent->children = frames[i];
    }
    tree->root.name = tw_span_of_text("all");
    place_children(&tree->root);
    for (size_t i = 0; i < count; i++)
        place_children(frames[i]);
    return 0;
}

void tw_frame_tree_deinit(struct tw_frame_tree *tree) {
    tw_id_map_deinit(&tree->frames);
}

const struct tw_frame *tw_frame_next(const struct tw_frame *frame) {
    if (frame->children)
        return frame->children;
    while (frame && !frame->sibling)
        frame = frame->parent;
    return frame ? frame->sibling : NULL;
}
