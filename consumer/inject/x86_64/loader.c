/* The loader lives in a scratch mapping of the target, which it unmaps as its last act:
 *
 *   | code (read, execute) | stack, growing down | struct parcel | the library |
 */
#include "consumer/inject/x86_64/loader.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/text/text.h"

enum {
    CODE_BYTES = 4096,
    PARCEL_AT = CODE_BYTES + 512 * 1024,
};

enum stage {
    STAGE_COPY,
    STAGE_LOAD,
    STAGE_CALL
};

/* What the loader is given, and what it leaves for us. Addresses are the target's. */
struct parcel {
    uint64_t dlopen, dlsym, dlerror, snprintf, errno_location;
    uint64_t scratch, scratch_bytes, library_bytes, frame, syscall_and_return;
    char name[32], path_format[32], path[48], entry[128];

    uint32_t stage;
    int32_t result;   /* of copying or calling */
    uint64_t message; /* of loading */
};

extern const uint8_t tw_loader_code[], tw_loader_code_end[];

#define FIELD(name) [name] "i"(offsetof(struct parcel, name))

/* Never called: it gives the assembler the offsets. %rbx is the parcel, %r12 the address of errno,
 * %r13 its value, %r14 the memfd and %r15 the library's handle. */
__attribute__((used)) static void define_loader_code(void) {
    __asm__(".pushsection .rodata.tw_loader_code, \"a\"\n"
            "tw_loader_code:\n"
            "    mov %%rdi, %%rbx\n"
            "    mov %%rdi, %%rsp\n"
            "    fninit\n"
            "    call *%c[errno_location](%%rbx)\n"
            "    mov %%rax, %%r12\n"
            "    mov (%%rax), %%r13d\n"

            "    lea %c[name](%%rbx), %%rdi\n" /* it may be loaded already */
            "    mov %[only_find], %%esi\n"
            "    call *%c[dlopen](%%rbx)\n"
            "    mov %%rax, %%r15\n"
            "    test %%rax, %%rax\n"
            "    jnz .Lloaded\n"
            "    call *%c[dlerror](%%rbx)\n"

            "    lea %c[name](%%rbx), %%rdi\n"
            "    mov %[close_on_exec], %%esi\n"
            "    mov %[memfd_create], %%eax\n"
            "    syscall\n"
            "    mov %%eax, %%r14d\n"
            "    test %%eax, %%eax\n"
            "    js .Lresult\n"
            "    mov %%r14d, %%edi\n"
            "    lea %c[library](%%rbx), %%rsi\n"
            "    mov %c[library_bytes](%%rbx), %%rdx\n"
            "    mov %[write], %%eax\n"
            "    syscall\n"
            "    mov %%eax, %c[result](%%rbx)\n"
            "    cmp %%rax, %%rdx\n"
            "    jne .Lclose\n"

            "    movl %[loading], %c[stage](%%rbx)\n"
            "    lea %c[path](%%rbx), %%rdi\n"
            "    mov %[path_bytes], %%esi\n"
            "    lea %c[path_format](%%rbx), %%rdx\n"
            "    mov %%r14d, %%ecx\n"
            "    xor %%eax, %%eax\n"
            "    call *%c[snprintf](%%rbx)\n"
            "    lea %c[path](%%rbx), %%rdi\n"
            "    mov %[bind_now], %%esi\n"
            "    call *%c[dlopen](%%rbx)\n"
            "    mov %%rax, %%r15\n"
            ".Lclose:\n"
            "    mov %%r14d, %%edi\n"
            "    mov %[close], %%eax\n"
            "    syscall\n"
            "    test %%r15, %%r15\n"
            "    jz .Lexplain\n"

            ".Lloaded:\n"
            "    movl %[loading], %c[stage](%%rbx)\n"
            "    mov %%r15, %%rdi\n"
            "    lea %c[entry](%%rbx), %%rsi\n"
            "    call *%c[dlsym](%%rbx)\n"
            "    test %%rax, %%rax\n"
            "    jz .Lexplain\n"
            "    movl %[calling], %c[stage](%%rbx)\n"
            "    call *%%rax\n"
            ".Lresult:\n"
            "    mov %%eax, %c[result](%%rbx)\n"
            "    jmp .Lleave\n"
            ".Lexplain:\n"
            "    call *%c[dlerror](%%rbx)\n"
            "    mov %%rax, %c[message](%%rbx)\n"

            ".Lleave:\n"
            "    mov %%r13d, (%%r12)\n"
            "    mov %c[frame](%%rbx), %%rsp\n"
            "    mov %c[scratch](%%rbx), %%rdi\n"
            "    mov %c[scratch_bytes](%%rbx), %%rsi\n"
            "    mov %[munmap], %%eax\n"
            "    jmp *%c[syscall_and_return](%%rbx)\n"
            "tw_loader_code_end:\n"
            ".popsection"
            :
            : FIELD(dlopen), FIELD(dlsym), FIELD(dlerror), FIELD(snprintf), FIELD(errno_location),
              FIELD(scratch), FIELD(scratch_bytes), FIELD(library_bytes), FIELD(frame),
              FIELD(syscall_and_return), FIELD(name), FIELD(path_format), FIELD(path), FIELD(entry),
              FIELD(stage), FIELD(result), FIELD(message), [library] "i"(sizeof(struct parcel)),
              [path_bytes] "i"(sizeof((struct parcel){0}.path)), [loading] "i"(STAGE_LOAD),
              [calling] "i"(STAGE_CALL), [only_find] "i"(RTLD_NOW | RTLD_NOLOAD),
              [bind_now] "i"(RTLD_NOW), [close_on_exec] "i"(MFD_CLOEXEC),
              [memfd_create] "i"(SYS_memfd_create), [write] "i"(SYS_write), [close] "i"(SYS_close),
              [munmap] "i"(SYS_munmap));
}

static bool find_functions(struct parcel *parcel, const struct tw_image *image) {
    parcel->dlopen = tw_image_libc_function(image, "dlopen");
    parcel->dlsym = tw_image_libc_function(image, "dlsym");
    parcel->dlerror = tw_image_libc_function(image, "dlerror");
    parcel->snprintf = tw_image_libc_function(image, "snprintf");
    parcel->errno_location = tw_image_libc_function(image, "__errno_location");
    return parcel->dlopen && parcel->dlsym && parcel->dlerror && parcel->snprintf &&
           parcel->errno_location;
}

/* No page is ever both writable and executable, or gains execution: hardened services forbid both.
 */
static int install(struct tw_thread *thread, struct parcel *parcel, struct tw_span library) {
    const uint64_t size = PARCEL_AT + sizeof *parcel + library.size;
    const uint64_t map[6] = {0, size, PROT_READ | PROT_EXEC,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX};
    uint64_t at, unused;
    int rc = tw_thread_syscall(thread, SYS_mmap, map, &at);
    if (rc < 0)
        return rc;
    parcel->scratch = at;
    parcel->scratch_bytes = size;
    parcel->library_bytes = library.size;
    parcel->frame = thread->frame;
    parcel->syscall_and_return = thread->syscall_and_return;

    const uint64_t protect[6] = {at + CODE_BYTES, size - CODE_BYTES, PROT_READ | PROT_WRITE};
    rc = tw_thread_syscall(thread, SYS_mprotect, protect, &unused);
    const size_t code_bytes = (uintptr_t)tw_loader_code_end - (uintptr_t)tw_loader_code;
    if (rc == 0 && !(tw_image_write(&thread->image, at, tw_loader_code, code_bytes) &&
                     tw_image_write(&thread->image, at + PARCEL_AT, parcel, sizeof *parcel) &&
                     tw_image_write(&thread->image, at + PARCEL_AT + sizeof *parcel, library.data,
                                    library.size)))
        rc = -EFAULT;
    if (rc < 0 && rc != -ETIMEDOUT)
        tw_thread_syscall(thread, SYS_munmap, (const uint64_t[6]){at, size}, &unused);
    return rc;
}

static int read_outcome(const struct tw_image *image, uint64_t parcel_at,
                        const struct tw_inject_job *job) {
    struct parcel parcel = {0};
    tw_image_read(image, parcel_at, &parcel, sizeof parcel);
    const int code = parcel.result < 0 && parcel.result > -4096 ? parcel.result : -EIO;
    if (parcel.stage == STAGE_COPY)
        return tw_error_set(job->error, code,
                            "process %d cannot copy the agent into a memfd: %s; check its limits "
                            "on files and memory",
                            job->pid, strerror(-code));
    if (parcel.stage == STAGE_LOAD) {
        char message[256] = "";
        tw_image_read(image, parcel.message, message, sizeof message - 1);
        return tw_error_set(job->error, -ELIBBAD,
                            "dlopen failed in process %d: %s; it needs /proc mounted, and a libc "
                            "that the agent was built for",
                            job->pid, tw_printable(tw_span_of_text(message)).text);
    }
    if (parcel.result != 0)
        return tw_error_set(job->error, code,
                            "the agent is loaded in process %d, but %s failed: %s; check the "
                            "process's limits and attach again",
                            job->pid, job->entry, strerror(-code));
    return 0;
}

static int explain_failure(int rc, const struct tw_inject_job *job) {
    if (rc == -ETIMEDOUT)
        return tw_error_set(
            job->error, rc,
            "process %d did not finish loading the agent within %u ms; its thread will finish and "
            "return to its work unaided, so attach again later",
            job->pid, job->timeout_ms);
    if (rc == -ESRCH)
        return tw_error_set(job->error, rc,
                            "process %d ended while the agent was being loaded; see its log",
                            job->pid);
    return tw_error_set(
        job->error, rc,
        "cannot place the loader in process %d: %s; check its memory limit and security policy",
        job->pid, strerror(-rc));
}

int tw_loader_run(struct tw_thread *thread, const struct tw_inject_job *job) {
    /* dlopen knows a library by its path, so ours is spelt as no program would spell one. */
    struct parcel parcel = {.name = TW_INJECTED_NAME, .path_format = "/proc/thread-self/./fd/%d"};
    snprintf(parcel.entry, sizeof parcel.entry, "%s", job->entry);
    if (!find_functions(&parcel, &thread->image)) {
        tw_thread_release(thread);
        return tw_error_set(job->error, -ENOTSUP,
                            "the libc of process %d has no dlopen; start the program with "
                            "`tracewire profile --in-process`",
                            job->pid);
    }
    int rc = tw_thread_borrow(thread), outcome = 0;
    if (rc == 0)
        rc = install(thread, &parcel, job->library);
    if (rc == 0)
        rc = tw_thread_run(thread, parcel.scratch, parcel.scratch + PARCEL_AT);
    if (rc == 0) {
        outcome = read_outcome(&thread->image, parcel.scratch + PARCEL_AT, job);
        rc = tw_thread_finish(thread);
    }
    /* A thread that is not released here restores itself. */
    if (rc != -ETIMEDOUT)
        tw_thread_release(thread);
    return rc < 0 ? explain_failure(rc, job) : outcome;
}
