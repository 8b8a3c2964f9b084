#include "producer/probes/stacks/scribe/last_stacks.h"

#include "common/base/hash.h"

enum {
    MAX_BYTES = 64 * TW_MIB
};

struct frame_copy {
    struct tw_frame frame;
    struct tw_image image;
};

/* One allocation: after the copies come the stack's pointers to them, and then their texts. */
struct tw_last_stack {
    UT_hash_handle hh;
    uint64_t key;
    size_t size_bytes;
    struct tw_stack stack;
    struct frame_copy copies[];
};

static uint64_t key_of(uint32_t trigger, int32_t tid) {
    return (uint64_t)trigger << 32 | (uint32_t)tid;
}

static size_t text_size(const char *text) {
    return text ? strlen(text) + 1 : 0;
}

static const void *stow(uint8_t **room, const void *data, size_t size) {
    if (size == 0)
        return NULL;
    *room += size;
    return memcpy(*room - size, data, size);
}

static struct tw_last_stack *copy_of(const struct tw_stack *stack) {
    size_t size = sizeof(struct tw_last_stack);
    for (size_t i = 0; i < stack->n_frames; i++) {
        const struct tw_frame *frame = stack->frames[i];
        size += sizeof(struct frame_copy) + sizeof(void *) + text_size(frame->function) +
                text_size(frame->image->path) + frame->image->build_id.size;
    }
    struct tw_last_stack *last = malloc(size);
    if (!last)
        return NULL;
    const struct tw_frame **frames = (void *)(last->copies + stack->n_frames);
    uint8_t *room = (uint8_t *)(frames + stack->n_frames);
    for (size_t i = 0; i < stack->n_frames; i++) {
        struct tw_frame *frame = &last->copies[i].frame;
        struct tw_image *image = &last->copies[i].image;
        *frame = *stack->frames[i];
        *image = *frame->image;
        frame->image = image;
        frame->function = stow(&room, frame->function, text_size(frame->function));
        image->path = stow(&room, image->path, text_size(image->path));
        image->build_id.data = stow(&room, image->build_id.data, image->build_id.size);
        image->module = NULL;
        frames[i] = frame;
    }
    last->size_bytes = size;
    last->stack = *stack;
    last->stack.frames = frames;
    return last;
}

/* Removes an entry and hands it over; NULL if there is none. */
static struct tw_last_stack *take(struct tw_last_stacks *stacks, uint64_t key) {
    struct tw_last_stack *last;
    HASH_FIND(hh, stacks->entries, &key, sizeof key, last);
    if (last) {
        HASH_DEL(stacks->entries, last);
        stacks->size_bytes -= last->size_bytes;
    }
    return last;
}

/* Takes the entry over. Accepts NULL, and returns false if nothing was added. */
static bool put(struct tw_last_stacks *stacks, uint64_t key, struct tw_last_stack *last) {
    if (!last)
        return false;
    last->key = key;
    HASH_ADD(hh, stacks->entries, key, sizeof key, last);
    if (!last->hh.tbl) {
        free(last);
        return false;
    }
    stacks->size_bytes += last->size_bytes;
    return true;
}

static void trim(struct tw_last_stacks *stacks, size_t max_bytes) {
    while (stacks->entries && stacks->size_bytes > max_bytes)
        free(take(stacks, stacks->entries->key));
}

void tw_last_stacks_deinit(struct tw_last_stacks *stacks) {
    trim(stacks, 0);
}

void tw_last_stacks_keep(struct tw_last_stacks *stacks, uint32_t trigger, int32_t tid,
                         const struct tw_stack *stack) {
    const uint64_t key = key_of(trigger, tid);
    free(take(stacks, key));
    put(stacks, key, copy_of(stack));
    trim(stacks, MAX_BYTES);
}

struct tw_stack tw_last_stacks_find(struct tw_last_stacks *stacks, uint32_t trigger, int32_t tid) {
    const uint64_t key = key_of(trigger, tid);
    struct tw_last_stack *last = take(stacks, key);
    return put(stacks, key, last) ? last->stack : (struct tw_stack){.end = TW_STACK_NO_MEMORY};
}
