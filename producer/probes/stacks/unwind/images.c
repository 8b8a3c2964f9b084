#include "producer/probes/stacks/unwind/images.h"

#include "common/base/hash.h"
#include "producer/probes/stacks/symbols/module.h"

/* At about 250 bytes each, with their rules. */
static const size_t max_frames = (size_t)1 << 17;

struct cached_frame {
    struct tw_frame frame;
    struct tw_rule *rule;
    bool has_sought_rule;
    UT_hash_handle hh; /* by frame.pc */
};

struct cached_image {
    struct tw_image image;
    struct tw_images *owner;
    size_t n_holds;
    struct cached_frame *frames;
    UT_hash_handle hh; /* by image.module */
};

struct tw_images {
    struct tw_modules *modules;
    struct cached_image *by_module;
    struct cached_image kernel, unknown;
    uint64_t last_image_id, last_frame_id;
    size_t n_frames;
};

static struct cached_image *cache_of(struct tw_image *image) {
    return TW_CONTAINER_OF(image, struct cached_image, image);
}

static void forget_frames(struct cached_image *cached) {
    struct cached_frame *frame = cached->frames;
    cached->owner->n_frames -= HASH_COUNT(cached->frames);
    HASH_CLEAR(hh, cached->frames);
    while (frame) {
        struct cached_frame *next = frame->hh.next;
        free(frame->rule);
        free(frame);
        frame = next;
    }
}

static struct cached_image without_module(struct tw_images *images, enum tw_image_kind kind,
                                          const char *path) {
    return (struct cached_image){
        .image = {.id = ++images->last_image_id, .kind = kind, .path = path},
        .owner = images,
    };
}

struct tw_images *tw_images_new(const struct tw_sample_plan *plan) {
    struct tw_images *images = calloc(1, sizeof *images);
    if (!images)
        return NULL;
    images->kernel = without_module(images, TW_IMAGE_KERNEL, "[kernel]");
    images->unknown = without_module(images, TW_IMAGE_UNKNOWN, "[unknown]");
    images->modules = tw_modules_new(plan);
    if (images->modules)
        return images;
    free(images);
    return NULL;
}

void tw_images_free(struct tw_images *images) {
    if (!images)
        return;
    forget_frames(&images->kernel);
    forget_frames(&images->unknown);
    tw_modules_free(images->modules);
    free(images);
}

static struct cached_image *add_image(struct tw_images *images, struct tw_module *module,
                                      const struct tw_raw_mapping *mapping) {
    struct cached_image *cached = calloc(1, sizeof *cached);
    if (!cached)
        return NULL;
    cached->owner = images;
    cached->image = (struct tw_image){
        .id = ++images->last_image_id,
        .kind = tw_module_is_jit(module) ? TW_IMAGE_JIT : TW_IMAGE_FILE,
        .path = tw_module_path(module),
        .build_id = tw_module_build_id(module),
        .start = mapping->start,
        .end = mapping->end,
        .file_offset = mapping->file_offset,
        .bias = tw_module_bias(module, mapping),
        .module = module,
    };
    HASH_ADD_PTR(images->by_module, image.module, cached);
    if (!cached->hh.tbl) {
        free(cached);
        return NULL;
    }
    tw_module_retain(module);
    return cached;
}

struct tw_image *tw_images_acquire(struct tw_images *images, int32_t pid,
                                   const struct tw_raw_mapping *mapping) {
    struct tw_module *module = tw_modules_acquire(images->modules, pid, mapping);
    if (!module)
        return NULL;
    struct cached_image *cached;
    HASH_FIND_PTR(images->by_module, &module, cached);
    if (!cached)
        cached = add_image(images, module, mapping);
    tw_module_release(module);
    if (!cached)
        return NULL;
    cached->n_holds++;
    return &cached->image;
}

struct tw_image *tw_images_kernel(struct tw_images *images) {
    return &images->kernel.image;
}

struct tw_image *tw_images_unknown(struct tw_images *images) {
    return &images->unknown.image;
}

const char *tw_images_kernel_problem(const struct tw_images *images) {
    return tw_modules_kernel_problem(images->modules);
}

void tw_images_trim(struct tw_images *images) {
    if (images->n_frames <= max_frames)
        return;
    forget_frames(&images->kernel);
    for (struct cached_image *cached = images->by_module; cached; cached = cached->hh.next)
        forget_frames(cached);
}

void tw_image_retain(struct tw_image *image) {
    cache_of(image)->n_holds++;
}

void tw_image_release(struct tw_image *image) {
    struct cached_image *cached = cache_of(image);
    if (--cached->n_holds)
        return;
    forget_frames(cached);
    HASH_DEL(cached->owner->by_module, cached);
    tw_module_release(image->module);
    free(cached);
}

static const char *function_at(const struct cached_image *cached, uint64_t pc) {
    if (cached->image.kind == TW_IMAGE_KERNEL)
        return tw_modules_kernel_function(cached->owner->modules, pc);
    if (cached->image.kind == TW_IMAGE_UNKNOWN)
        return pc == TW_EXEC_PC ? "[exec]" : NULL;
    return tw_module_function(cached->image.module, pc);
}

static struct tw_frame *add_frame(struct cached_image *cached, uint64_t pc) {
    struct cached_frame *added = calloc(1, sizeof *added);
    if (!added)
        return NULL;
    added->frame = (struct tw_frame){
        .id = ++cached->owner->last_frame_id,
        .image = &cached->image,
        .pc = pc,
        .function = function_at(cached, pc),
    };
    HASH_ADD(hh, cached->frames, frame.pc, sizeof pc, added);
    if (!added->hh.tbl) {
        free(added);
        return NULL;
    }
    cached->owner->n_frames++;
    return &added->frame;
}

/* A JIT names its code late, and reuses addresses. With another name it is another frame. */
static void follow_jit(const struct cached_image *cached, struct tw_frame *frame) {
    const char *function = function_at(cached, frame->pc);
    if (function != frame->function) {
        frame->function = function;
        frame->id = ++cached->owner->last_frame_id;
    }
}

struct tw_frame *tw_image_frame(struct tw_image *image, uint64_t pc) {
    struct cached_image *cached = cache_of(image);
    struct cached_frame *found;
    HASH_FIND(hh, cached->frames, &pc, sizeof pc, found);
    if (!found)
        return add_frame(cached, pc);
    if (image->kind == TW_IMAGE_JIT)
        follow_jit(cached, &found->frame);
    return &found->frame;
}

const struct tw_rule *tw_frame_rule(struct tw_frame *frame) {
    struct cached_frame *cached = TW_CONTAINER_OF(frame, struct cached_frame, frame);
    if (cached->has_sought_rule || frame->image->kind != TW_IMAGE_FILE)
        return cached->rule;
    cached->has_sought_rule = true;
    cached->rule = tw_rule_new(tw_module_eh_frame(frame->image->module), frame->pc);
    if (!cached->rule)
        cached->rule = tw_rule_new(tw_module_debug_frame(frame->image->module), frame->pc);
    return cached->rule;
}
