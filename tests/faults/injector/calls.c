/* The functions that can be failed, each with an error that the kernel may really give.
 *
 * All take at most six integers or pointers, which travel in the same registers whatever their
 * types, so one prototype serves for every stand-in. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/faults/injector/injector.h"

#define PARAMETERS long a, long b, long c, long d, long e, long f
#define PASS_ON real(a, b, c, d, e, f)

typedef long function(PARAMETERS);

/* Defines the symbol `name`. The body that follows has the arguments, and the next `name`. */
#define STAND_IN(name)                                                                             \
    static long body_of_##name(function *real, PARAMETERS);                                        \
    long stand_in_for_##name(PARAMETERS) __asm__(#name);                                           \
    long stand_in_for_##name(PARAMETERS) {                                                         \
        static function *_Atomic real;                                                             \
        if (!real)                                                                                 \
            real = (function *)dlsym(RTLD_NEXT, #name);                                            \
        return body_of_##name(real, a, b, c, d, e, f);                                             \
    }                                                                                              \
    static long body_of_##name(function *real, PARAMETERS)

#define FAILS_IF(condition, name, result, code)                                                    \
    STAND_IN(name) {                                                                               \
        return (condition) && must_fail(#name) ? fail(result, code) : PASS_ON;                     \
    }

#define FAILS(name, code) FAILS_IF(true, name, -1, code)
#define GIVES_NULL(name, code) FAILS_IF(true, name, 0, code)
#define GIVES_CODE(name, code) FAILS_IF(true, name, code, errno)

static long fail(long result, int code) {
    errno = code;
    return result;
}

static struct statx status_of(long fd) {
    struct statx file = {0};
    syscall(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_NLINK, &file);
    return file;
}

/* The status of a socket or a memory file is always at hand. */
static bool is_in_a_folder(long fd) {
    const struct statx file = status_of(fd);
    return (S_ISREG(file.stx_mode) || S_ISDIR(file.stx_mode)) && file.stx_nlink > 0;
}

/* Pipes and event counters only wake threads, which cannot fail. Standard error must work if there
 * is to be a message. */
static bool carries_data(long fd) {
    const mode_t mode = status_of(fd).stx_mode;
    return (int)fd != STDERR_FILENO && (S_ISSOCK(mode) || S_ISREG(mode));
}

static bool takes_a_resource(long fcntl_command) {
    const int command = (int)fcntl_command;
    return command == F_DUPFD || command == F_DUPFD_CLOEXEC || command == F_SETLK ||
           command == F_OFD_SETLK || command == F_ADD_SEALS;
}

/* ---- Memory, threads and processes ---- */

GIVES_NULL(malloc, ENOMEM)
GIVES_NULL(calloc, ENOMEM)
GIVES_NULL(realloc, ENOMEM)
GIVES_NULL(reallocarray, ENOMEM)
GIVES_NULL(aligned_alloc, ENOMEM)
GIVES_NULL(strdup, ENOMEM)
GIVES_NULL(strndup, ENOMEM)
GIVES_CODE(posix_memalign, ENOMEM)
GIVES_CODE(pthread_create, EAGAIN)
GIVES_CODE(pthread_key_create, EAGAIN)
GIVES_CODE(pthread_setspecific, ENOMEM)
GIVES_CODE(posix_spawn, EAGAIN)
GIVES_CODE(posix_spawnp, EAGAIN)
FAILS(fork, EAGAIN)
FAILS(execv, ENOMEM)
FAILS(execvp, ENOMEM)
FAILS(madvise, ENOMEM)
FAILS(mprotect, ENOMEM)
FAILS(getrandom, EAGAIN)

static long in_whole_pages(long size) {
    return (size + getpagesize() - 1) / getpagesize() * getpagesize();
}

STAND_IN(mmap64) {
    const long address = must_fail("mmap64") ? fail(-1, ENOMEM) : PASS_ON;
    mapped_bytes += address == -1 || d & MAP_FIXED ? 0 : in_whole_pages(b);
    return address;
}

STAND_IN(mremap) {
    const long address = must_fail("mremap") ? fail(-1, ENOMEM) : PASS_ON;
    mapped_bytes += address == -1 ? 0 : in_whole_pages(c) - in_whole_pages(b);
    return address;
}

STAND_IN(munmap) {
    mapped_bytes -= in_whole_pages(b);
    return PASS_ON;
}

/* ---- Descriptors ---- */

FAILS(open, EMFILE)
FAILS(open64, EMFILE)
FAILS(openat64, EMFILE)
FAILS(mkostemp64, EMFILE)
FAILS(memfd_create, EMFILE)
FAILS(socket, EMFILE)
FAILS(socketpair, EMFILE)
FAILS(accept4, EMFILE)
FAILS(pipe2, EMFILE)
FAILS(dup, EMFILE)
FAILS(eventfd, EMFILE)
FAILS(signalfd, EMFILE)
FAILS(timerfd_create, EMFILE)
FAILS(epoll_create1, EMFILE)
FAILS(inotify_init1, EMFILE)
FAILS_IF(takes_a_resource(b), fcntl64, -1, ENOLCK)
GIVES_NULL(fopen64, EMFILE)
GIVES_NULL(opendir, EMFILE)

/* Raising the limit would undo the test. */
STAND_IN(setrlimit64) {
    return (int)a == RLIMIT_NOFILE && limits_descriptors() ? fail(-1, EPERM) : PASS_ON;
}

/* ---- Sockets and waiting ---- */

FAILS(bind, ENOMEM)
FAILS(listen, ENOMEM)
FAILS(connect, ENOMEM)
FAILS(send, ENOBUFS)
FAILS(sendto, ENOBUFS)
FAILS(sendmsg, ENOBUFS)
FAILS(recv, ENOMEM)
FAILS(recvmsg, ENOMEM)
FAILS(setsockopt, ENOMEM)
FAILS(poll, EINTR)
FAILS(ppoll, EINTR)
FAILS(epoll_wait, EINTR)
FAILS(epoll_pwait, EINTR)
FAILS_IF((int)b == EPOLL_CTL_ADD, epoll_ctl, -1, ENOSPC)
FAILS_IF(!((int)c & WNOHANG), waitpid, -1, EINTR)

/* ---- Files ---- */

FAILS_IF(carries_data(a), read, -1, EIO)
FAILS_IF(carries_data(a), write, -1, ENOSPC)
FAILS_IF(carries_data(a), writev, -1, ENOSPC)
FAILS(pread64, EIO)
FAILS(pwrite64, ENOSPC)
FAILS(sendfile64, EIO)
FAILS(ftruncate64, EIO)
FAILS(fallocate64, ENOSPC)
FAILS(flock, ENOLCK)
FAILS(stat64, EIO)
FAILS(lstat64, EIO)
FAILS(fstatat64, EIO)
FAILS_IF(is_in_a_folder(a), fstat64, -1, EIO)
FAILS(fstatvfs64, EIO)
FAILS(access, EIO)
FAILS(faccessat, EIO)
FAILS(readlink, EIO)
FAILS(getdents64, EIO)
FAILS(scandir64, EIO)
FAILS(scandirat64, EIO)
FAILS(mkdir, ENOSPC)
FAILS(mkdirat, ENOSPC)
FAILS(link, ENOSPC)
FAILS(linkat, ENOSPC)
FAILS(rename, ENOSPC)
FAILS(renameat, ENOSPC)
FAILS(unlink, EIO)
FAILS(unlinkat, EIO)
FAILS(rmdir, EIO)
FAILS(chmod, EIO)
FAILS(fchmod, EIO)
FAILS(fchown, EIO)
GIVES_NULL(readdir64, EIO)
GIVES_NULL(realpath, EIO)
GIVES_NULL(mkdtemp, ENOSPC)

/* No test here cuts the power, so there is no need to wait for the disk. */
#define SYNC(name)                                                                                 \
    STAND_IN(name) {                                                                               \
        (void)real, (void)a, (void)b, (void)c, (void)d, (void)e, (void)f;                          \
        return must_fail(#name) ? fail(-1, EIO) : 0;                                               \
    }

SYNC(fsync)
SYNC(fdatasync)

/* A stream's own system calls cannot be stood in for, so it is lent a bad descriptor instead. */
#define STREAM_FAILS_IF(condition, name, argument)                                                 \
    STAND_IN(name) {                                                                               \
        FILE *stream = (FILE *)(argument);                                                         \
        const int fd = stream ? stream->_fileno : -1;                                              \
        if (fd < 0 || !(condition) || !must_fail(#name))                                           \
            return PASS_ON;                                                                        \
        stream->_fileno = INT_MAX;                                                                 \
        const long result = PASS_ON;                                                               \
        stream->_fileno = fd;                                                                      \
        return result;                                                                             \
    }

STREAM_FAILS_IF(true, fread, d)
STREAM_FAILS_IF(true, fgets, c)
STREAM_FAILS_IF(__fpending(stream) > 0, fflush, a)

_Noreturn void abort(void) {
    note_abort(__builtin_return_address(0));
    ((void (*)(void))dlsym(RTLD_NEXT, "abort"))();
    __builtin_unreachable();
}
