#include "consumer/inject/x86_64/frame.h"

#include <cpuid.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum {
    XSAVE_SOFTWARE_AT = 464, /* ptrace puts the enabled features here, a frame its description */
    XSAVE_IN_USE_AT = 512,
    XSAVE_MIN_BYTES = 576,
    XSAVE_ALIGNMENT = 64,
    XSAVE_CPUID_LEAF = 0xd,
    FEATURE_TILE_DATA = 1 << 18,
    CONTEXT_HAS_XSTATE_AND_SS = 7,
};

struct frame {
    uint64_t return_address;
    ucontext_t context;
};

/* Turns ptrace's form of the extended state into a signal frame's, and returns the size of that. */
static size_t describe_xstate(uint8_t *xstate) {
    uint64_t features, in_use;
    memcpy(&features, xstate + XSAVE_SOFTWARE_AT, sizeof features);
    memcpy(&in_use, xstate + XSAVE_IN_USE_AT, sizeof in_use);
    /* The kernel rejects a frame with room for tiles from a thread that has never used them. */
    features &= in_use | ~(uint64_t)FEATURE_TILE_DATA;

    uint32_t size = XSAVE_MIN_BYTES;
    for (unsigned feature = 2; feature < 64; feature++) {
        unsigned bytes, offset, unused;
        if (features >> feature & 1 &&
            __get_cpuid_count(XSAVE_CPUID_LEAF, feature, &bytes, &offset, &unused, &unused))
            size = TW_MAX(size, offset + bytes);
    }
    const uint32_t end_mark = FP_XSTATE_MAGIC2;
    const struct _fpx_sw_bytes description = {.magic1 = FP_XSTATE_MAGIC1,
                                              .extended_size = size + (uint32_t)sizeof end_mark,
                                              .xstate_bv = features,
                                              .xstate_size = size};
    memcpy(xstate + XSAVE_SOFTWARE_AT, &description, sizeof description);
    memcpy(xstate + size, &end_mark, sizeof end_mark);
    return description.extended_size;
}

/* rt_sigreturn restarts nothing, so the frame points back at the call, to make it afresh. */
static struct user_regs_struct registers_to_resume(const struct tw_thread *thread) {
    struct user_regs_struct registers = thread->registers;
    if (!tw_thread_was_blocked(thread))
        return registers;
    registers.rip -= 2;
    registers.rax = registers.orig_rax;

    /* An earlier stop has replaced the call's number. libc loads it in the instruction before. */
    uint8_t mov_eax[5];
    if (registers.rax == SYS_restart_syscall &&
        tw_image_read(&thread->image, registers.rip - sizeof mov_eax, mov_eax, sizeof mov_eax) &&
        mov_eax[0] == 0xb8 && memcmp(mov_eax + 2, "\0\0", 3) == 0)
        registers.rax = mov_eax[1];
    return registers;
}

static void fill_context(ucontext_t *context, const struct tw_thread *thread, uint64_t xstate_at) {
    const struct user_regs_struct r = registers_to_resume(thread);
    const uint64_t general[NGREG] = {
        [REG_R8] = r.r8,
        [REG_R9] = r.r9,
        [REG_R10] = r.r10,
        [REG_R11] = r.r11,
        [REG_R12] = r.r12,
        [REG_R13] = r.r13,
        [REG_R14] = r.r14,
        [REG_R15] = r.r15,
        [REG_RDI] = r.rdi,
        [REG_RSI] = r.rsi,
        [REG_RBP] = r.rbp,
        [REG_RBX] = r.rbx,
        [REG_RDX] = r.rdx,
        [REG_RAX] = r.rax,
        [REG_RCX] = r.rcx,
        [REG_RSP] = r.rsp,
        [REG_RIP] = r.rip,
        [REG_EFL] = r.eflags,
        [REG_CSGSFS] = r.cs | r.ss << 48,
    };
    memcpy(context->uc_mcontext.gregs, general, sizeof general);
    memcpy(&context->uc_sigmask, &thread->signal_mask, sizeof thread->signal_mask);
    context->uc_mcontext.fpregs = (void *)xstate_at;
    context->uc_flags = CONTEXT_HAS_XSTATE_AND_SS;
    /* We cannot read the alternate signal stack. Given contradictory flags, the kernel keeps it. */
    context->uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;
}

int tw_frame_write(struct tw_thread *thread) {
    static const uint8_t syscall_ret[] = {0x0f, 0x05, 0xc3};
    static const uint8_t mov_rax_syscall[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0,
                                              0,    0x0f, 0x05};
    static const uint8_t mov_eax_syscall[] = {0xb8, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};
    const struct tw_image *image = &thread->image;
    const struct tw_mapping *libc = tw_image_libc(image);
    struct frame frame = {.return_address = tw_image_find_bytes(
                              image, libc, tw_span_of(mov_rax_syscall, sizeof mov_rax_syscall))};
    if (!frame.return_address)
        frame.return_address =
            tw_image_find_bytes(image, libc, tw_span_of(mov_eax_syscall, sizeof mov_eax_syscall));
    thread->syscall_and_return =
        tw_image_find_bytes(image, libc, tw_span_of(syscall_ret, sizeof syscall_ret));
    if (!frame.return_address || !thread->syscall_and_return ||
        thread->xstate_bytes == sizeof thread->xstate)
        return -ENOTSUP;

    uint8_t xstate[TW_XSTATE_MAX_BYTES];
    memcpy(xstate, thread->xstate, sizeof xstate);
    const size_t xstate_bytes = describe_xstate(xstate);
    const uint64_t xstate_at =
        (thread->registers.rsp - TW_RED_ZONE_BYTES - xstate_bytes) & -(uint64_t)XSAVE_ALIGNMENT;
    const uint64_t frame_at = xstate_at - sizeof frame;
    fill_context(&frame.context, thread, xstate_at);
    if (!tw_image_write(image, xstate_at, xstate, xstate_bytes) ||
        !tw_image_write(image, frame_at, &frame, sizeof frame))
        return -EFAULT;
    thread->frame = frame_at;
    return 0;
}
