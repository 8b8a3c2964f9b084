/* Stacks merged by the names of their frames, and the two ways to write them. A trace chooses how
 * deep they are, so nothing here recurses. */
#pragma once

#include <stdio.h>

#include "consumer/report/totals/weight.h"
#include "consumer/trace/model/model.h"

enum tw_frame_kind {
    TW_FRAME_GROUP, /* the root, a machine, a process or a thread */
    TW_FRAME_NAMED,
    TW_FRAME_UNKNOWN,
};

struct tw_frame {
    struct tw_id_entry entry;
    enum tw_frame_kind kind;
    struct tw_span name;
    struct tw_span module; /* empty unless it is a function */
    uint64_t self;
    size_t depth;
    struct tw_frame *parent;

    /* Set by tw_frame_tree_finish(), which leaves out frames that weigh nothing. */
    uint64_t total;
    uint64_t start;                      /* the weight to its left */
    size_t rank;                         /* 0 for the heaviest; a frame comes after its parent */
    struct tw_frame *children, *sibling; /* the heaviest first */
};

/* All zeros is an empty tree. It must not move. */
struct tw_frame_tree {
    struct tw_frame root;
    struct tw_id_map frames;
    bool weighs_time; /* in nanoseconds; else it counts something */
};

/* Finds or adds a child. NULL when memory is short, as a NULL `parent` or `name` also means. */
struct tw_frame *tw_frame_tree_obtain(struct tw_frame_tree *tree, struct tw_frame *parent,
                                      enum tw_frame_kind kind, const struct tw_trace_name *name);

/* Returns 0 or -ENOMEM. */
int tw_frame_tree_finish(struct tw_frame_tree *tree);

void tw_frame_tree_deinit(struct tw_frame_tree *tree);

/* Walks a finished tree from its root, each frame before its children. NULL at the end. */
const struct tw_frame *tw_frame_next(const struct tw_frame *frame);

/* These return 0 or -ENOMEM. `subject` says what the weights are, as any bytes. */
int tw_frame_tree_write_folded(const struct tw_frame_tree *tree, FILE *out);

int tw_frame_tree_write_graph(const struct tw_frame_tree *tree, struct tw_span title,
                              struct tw_span subject, FILE *out);
