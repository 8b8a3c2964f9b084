#include "producer/agent/sampling/capture.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/base/clock.h"
#include "producer/agent/sampling/self.h"
#include "producer/sdk/guest/pages.h"

enum {
    MAX_CAPTURES = 16,
    MIN_SNAPSHOTS = 2,
};

struct tw_capture {
    struct tw_latch latch; /* handlers are inside it while they use the rest */
    _Atomic bool is_taken;
    uint32_t serial; /* its index, modulo MAX_CAPTURES; tells its timers from earlier ones */
    uint32_t stack_bytes;
    struct tw_descriptor memory;
    _Atomic int memory_fd;
    uint8_t *snapshots;
    size_t snapshot_bytes, n_snapshots;
    _Atomic uint64_t n_claimed, n_popped, n_lost;
};

/* Never freed, so that a late signal has somewhere to look. */
static struct tw_capture captures[MAX_CAPTURES];

static struct tw_snapshot *snapshot_at(const struct tw_capture *capture, uint64_t position) {
    return (void *)(capture->snapshots + position % capture->n_snapshots * capture->snapshot_bytes);
}

/* ---- In the handler ---- */

static struct tw_snapshot *claim(struct tw_capture *capture) {
    uint64_t position = atomic_load(&capture->n_claimed);
    do {
        if (position >= atomic_load(&capture->n_popped) + capture->n_snapshots)
            return NULL;
    } while (!atomic_compare_exchange_weak(&capture->n_claimed, &position, position + 1));
    return snapshot_at(capture, position);
}

#if defined(__x86_64__)
static const bool is_supported = true;

static void copy_registers(uint64_t *registers, const ucontext_t *context) {
    static const uint8_t order[TW_N_REGISTERS] = {
        REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_RIP,
        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    for (size_t i = 0; i < TW_N_REGISTERS; i++)
        registers[i] = (uint64_t)context->uc_mcontext.gregs[order[i]];
}
#elif defined(__aarch64__)
static const bool is_supported = true;

static void copy_registers(uint64_t *registers, const ucontext_t *context) {
    memcpy(registers, context->uc_mcontext.regs, sizeof context->uc_mcontext.regs);
    registers[TW_REGISTER_SP] = context->uc_mcontext.sp;
    registers[TW_REGISTER_PC] = context->uc_mcontext.pc;
}
#else
static const bool is_supported = false;
#define copy_registers(registers, context) ((void)(context))
#endif

/* The kernel copies, so a stack of any kind ends in a short read rather than a fault. The file is
 * preferred because a seccomp filter may kill for process_vm_readv(). If the host has just reused
 * its number, pread() disturbs nothing. syscall() is no cancellation point. */
static uint32_t copy_stack(const struct tw_capture *capture, struct tw_snapshot *snapshot) {
    const uintptr_t sp = (uintptr_t)snapshot->registers[TW_REGISTER_SP];
    const uintptr_t top = (uintptr_t)pthread_self(); /* a thread's descriptor is above its stack */
    const size_t size = top > sp ? TW_MIN(top - sp, capture->stack_bytes) : capture->stack_bytes;
    const int fd = atomic_load(&capture->memory_fd);
    const long copied = fd >= 0 ? syscall(SYS_pread64, fd, snapshot->stack, size, sp)
                                : process_vm_readv(gettid(), &(struct iovec){snapshot->stack, size},
                                                   1, &(struct iovec){(void *)sp, size}, 1, 0);
    return copied > 0 ? (uint32_t)copied : 0;
}

static void take_snapshot(struct tw_capture *capture, int32_t thread_key, int n_overruns,
                          const ucontext_t *context) {
    struct tw_snapshot *snapshot = claim(capture);
    if (!snapshot) {
        atomic_fetch_add(&capture->n_lost, 1);
        return;
    }
    snapshot->thread_key = thread_key;
    snapshot->cpu = sched_getcpu();
    snapshot->n_periods = 1 + (uint64_t)n_overruns;
    snapshot->time_ns = tw_clock_ns(CLOCK_BOOTTIME);
    prctl(PR_GET_NAME, snapshot->thread_name);
    if (capture->stack_bytes > 0) {
        copy_registers(snapshot->registers, context);
        snapshot->stack_size = copy_stack(capture, snapshot);
    }
    /* Publishes the snapshot to tw_capture_peek(). */
    atomic_store(&snapshot->is_ready, true);
}

void tw_capture_on_signal(int number, siginfo_t *info, void *context) {
    (void)number;
    if (info->si_code != SI_TIMER)
        return;
    const uint64_t cookie = (uintptr_t)info->si_value.sival_ptr;
    const uint32_t serial = (uint32_t)(cookie >> 32);
    struct tw_capture *capture = &captures[serial % MAX_CAPTURES];
    if (!tw_latch_enter(&capture->latch))
        return;
    const int host_errno = errno;
    if (capture->serial == serial)
        take_snapshot(capture, (int32_t)cookie, info->si_overrun, context);
    errno = host_errno;
    tw_latch_leave(&capture->latch);
}

/* ---- Outside it ---- */

union sigval tw_capture_cookie(const struct tw_capture *capture, int32_t thread_key) {
    const uint64_t cookie = (uint64_t)capture->serial << 32 | (uint32_t)thread_key;
    return (union sigval){.sival_ptr = (void *)(uintptr_t)cookie};
}

void tw_capture_maintain(struct tw_capture *capture) {
    if (capture->stack_bytes > 0)
        atomic_store(&capture->memory_fd, tw_self_keep_open(&capture->memory, "/proc/self/mem"));
}

static struct tw_capture *take_vacant(void) {
    static _Atomic uint32_t n_opened;
    for (uint32_t i = 0; i < MAX_CAPTURES; i++) {
        if (!atomic_exchange(&captures[i].is_taken, true)) {
            captures[i].serial = (atomic_fetch_add(&n_opened, 1) + 1) * MAX_CAPTURES + i;
            return &captures[i];
        }
    }
    return NULL;
}

int tw_capture_open(struct tw_capture **out, uint32_t stack_bytes, size_t ring_bytes,
                    struct tw_error *error) {
    if (!is_supported)
        return tw_error_set(error, -ENOTSUP,
                            "the agent samples only on x86-64 and AArch64; use perf events");
    struct tw_capture *capture = take_vacant();
    if (!capture)
        return tw_error_set(error, -EUSERS, "%d sessions sample this process already; stop one",
                            MAX_CAPTURES);
    capture->stack_bytes = stack_bytes;
    capture->snapshot_bytes = sizeof(struct tw_snapshot) + stack_bytes;
    capture->n_snapshots = TW_MAX(ring_bytes / capture->snapshot_bytes, (size_t)MIN_SNAPSHOTS);
    capture->n_claimed = capture->n_popped = capture->n_lost = 0;
    capture->snapshots = tw_pages_new(capture->n_snapshots * capture->snapshot_bytes);
    if (!capture->snapshots) {
        atomic_store(&capture->is_taken, false);
        return tw_error_no_memory(error);
    }
    madvise(capture->snapshots, capture->n_snapshots * capture->snapshot_bytes, MADV_DONTFORK);
    tw_capture_maintain(capture);
    tw_latch_open(&capture->latch);
    *out = capture;
    return 0;
}

void tw_capture_close(struct tw_capture *capture) {
    if (!capture)
        return;
    tw_latch_close(&capture->latch);
    tw_descriptor_close(&capture->memory);
    tw_pages_free(capture->snapshots, capture->n_snapshots * capture->snapshot_bytes);
    atomic_store(&capture->is_taken, false);
}

const struct tw_snapshot *tw_capture_peek(const struct tw_capture *capture) {
    const struct tw_snapshot *snapshot = snapshot_at(capture, atomic_load(&capture->n_popped));
    return atomic_load(&snapshot->is_ready) ? snapshot : NULL;
}

/* The count gives the place back to claim(). */
void tw_capture_pop(struct tw_capture *capture) {
    atomic_store(&snapshot_at(capture, atomic_load(&capture->n_popped))->is_ready, false);
    atomic_fetch_add(&capture->n_popped, 1);
}

uint64_t tw_capture_take_losses(struct tw_capture *capture) {
    return atomic_exchange(&capture->n_lost, 0);
}

/* The descriptor would let the child read its parent's memory. */
void tw_capture_disown(void) {
    for (size_t i = 0; i < MAX_CAPTURES; i++)
        tw_descriptor_close(&captures[i].memory);
    memset(captures, 0, sizeof captures);
}
