/* Follows the address spaces of processes, and turns what was captured of a thread into named
 * frames. An unwinder belongs to one thread at a time.
 *
 * Frames and images are cached and shared by all processes, wherever each has loaded the file.
 * Their ids start at 1 and never get another meaning, so they can be interned as they are. The
 * caches are bounded: what has been dropped from them comes back with a new id. */
#pragma once

#include "common/sampling/plan.h"
#include "producer/probes/stacks/raw.h"

struct tw_unwinder;

enum tw_image_kind {
    TW_IMAGE_FILE,    /* also the vdso */
    TW_IMAGE_JIT,     /* one process's anonymous memory */
    TW_IMAGE_KERNEL,  /* its path is "[kernel]" */
    TW_IMAGE_UNKNOWN, /* "[unknown]": one frame for all in no mapping, and "[exec]" */
};

/* A module, as frames refer to it. */
struct tw_image {
    uint64_t id;
    enum tw_image_kind kind;
    const char *path;
    struct tw_span build_id; /* raw bytes, or empty */
    /* The mapping in which it was first seen. There, an address less `bias` is a frame's `pc`. */
    uint64_t start, end, file_offset, bias;
    struct tw_module *module; /* see symbols/module.h; NULL for the kernel and the unknown */
};

struct tw_frame {
    uint64_t id;
    const struct tw_image *image;
    uint64_t pc;          /* the module's own address; for a caller, one within its call */
    const char *function; /* or NULL */
};

/* Why a user stack goes no further. */
enum tw_stack_end {
    TW_STACK_COMPLETE,       /* also when no user stack was captured */
    TW_STACK_COPY_EXHAUSTED, /* it is deeper than the bytes that were copied */
    TW_STACK_TOO_DEEP,       /* it has more than TW_MAX_USER_FRAMES */
    TW_STACK_UNMAPPED,       /* an address is in no known mapping */
    TW_STACK_NO_UNWIND_INFO, /* a function has neither usable CFI nor a frame pointer */
    TW_STACK_CORRUPT,        /* the registers or the stack contradict the CFI */
    TW_STACK_UNSUPPORTED,    /* a 32-bit process, or an architecture without a register map */
    TW_STACK_NO_MEMORY,
};

enum {
    TW_MAX_KERNEL_FRAMES = 128,
    TW_MAX_USER_FRAMES = 1024,
};

struct tw_stack {
    const struct tw_frame *const *frames; /* innermost first, so the kernel's come first */
    size_t n_frames, n_kernel_frames;     /* the first number includes the second */
    enum tw_stack_end end;
};

/* The plan must outlive the unwinder. Returns NULL if memory is short. */
struct tw_unwinder *tw_unwinder_new(const struct tw_sample_plan *plan);

/* Accepts NULL. */
void tw_unwinder_free(struct tw_unwinder *unwinder);

/* Changes and stacks must come in the order of time. A process that nothing has announced is read
 * from /proc when it is first needed. */
void tw_unwinder_note_process(struct tw_unwinder *unwinder, const struct tw_process_change *change);

/* Uses DWARF if there are registers, and otherwise takes the user chain as it is. All that the
 * result points to is lent until the next call of this function or the one above. */
struct tw_stack tw_unwinder_unwind(struct tw_unwinder *unwinder, int32_t pid,
                                   const struct tw_raw_stack *raw);

/* Why the kernel's frames have no names, or NULL. */
const char *tw_unwinder_kernel_problem(const struct tw_unwinder *unwinder);

/* A few words for people, such as "stack copy too short". */
const char *tw_stack_end_text(enum tw_stack_end end);
