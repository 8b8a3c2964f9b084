#include "producer/sdk/track/names.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "producer/sdk/guest/lock.h"
#include "producer/sdk/runtime.h"
#include "producer/sdk/source/thread.h"
#include "producer/sdk/track/stream.h"
#include "producer/sdk/track/track_source.h"

enum {
    NAME_BYTES = TW_IDENTITY_NAME_BYTES,
    KERNEL_NAME_BYTES = 16,
};

enum child_state {
    NO_CHILD,
    CHILD_UNNAMED,
    CHILD_NAMING,
    CHILD_NAMED,
};

/* A writer holds the lock and fills the text that is not current, so a reader never waits. */
static struct {
    _Atomic uint32_t version;
    _Atomic uint32_t void_version; /* the one that stands for no choice */
    _Atomic char texts[2][NAME_BYTES];
} chosen;

static struct {
    _Atomic enum child_state state;
    char name[NAME_BYTES];
    char parent_name[NAME_BYTES]; /* this and the rest are as of the fork */
    char argv_name[NAME_BYTES];
    char kernel_name[KERNEL_NAME_BYTES];
} child;

/* A cut falls between the characters of UTF-8. */
static void copy_name(char *to, size_t capacity, const char *from) {
    size_t size = strnlen(from, capacity - 1);
    while (size > 0 && (from[size] & 0xc0) == 0x80)
        size--;
    memset(to, 0, capacity);
    memcpy(to, from, size);
}

/* That of the main thread, or empty. Raw calls, because the wrappers are cancellation points. */
static void read_kernel_name(char name[static KERNEL_NAME_BYTES]) {
    memset(name, 0, KERNEL_NAME_BYTES);
    if (gettid() == getpid()) {
        prctl(PR_GET_NAME, name);
        return;
    }
    const long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/comm", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    const long size = syscall(SYS_read, fd, name, KERNEL_NAME_BYTES);
    syscall(SYS_close, fd);
    if (size > 0)
        name[size - 1] = '\0';
}

/* argv[0] comes first, since the kernel keeps only 15 bytes. */
static void find_child_name(char name[static NAME_BYTES]) {
    copy_name(name, NAME_BYTES, basename(program_invocation_name));
    if (*name && strcmp(name, child.argv_name) != 0)
        return;
    read_kernel_name(name);
    if (!*name || strcmp(name, child.kernel_name) == 0)
        memcpy(name, child.parent_name, NAME_BYTES);
}

static void name_child(char name[static NAME_BYTES]) {
    if (atomic_load(&child.state) == CHILD_NAMED) {
        memcpy(name, child.name, NAME_BYTES);
        return;
    }
    find_child_name(name);
    enum child_state unnamed = CHILD_UNNAMED;
    if (atomic_compare_exchange_strong(&child.state, &unnamed, CHILD_NAMING)) {
        memcpy(child.name, name, NAME_BYTES);
        atomic_store(&child.state, CHILD_NAMED);
    }
}

uint32_t tw_names_version(void) {
    return atomic_load(&chosen.version);
}

uint32_t tw_names_of_process(char name[static TW_IDENTITY_NAME_BYTES]) {
    uint32_t version;
    do {
        version = tw_names_version();
        for (size_t i = 0; i < NAME_BYTES; i++)
            name[i] = atomic_load(&chosen.texts[version % 2][i]);
    } while (version != tw_names_version());
    if (version != atomic_load(&chosen.void_version))
        return version;
    if (atomic_load(&child.state) == NO_CHILD)
        memcpy(name, tw_runtime_identity()->name, NAME_BYTES);
    else
        name_child(name);
    return version;
}

void tw_names_forget(void) {
    atomic_store(&chosen.void_version, tw_names_version());
    atomic_store(&child.state, NO_CHILD);
}

void tw_names_on_fork(void) {
    char name[NAME_BYTES];
    tw_names_of_process(name);
    tw_names_forget();
    memcpy(child.parent_name, name, NAME_BYTES);
    copy_name(child.argv_name, NAME_BYTES, basename(program_invocation_name));
    read_kernel_name(child.kernel_name);
    atomic_store(&child.state, CHILD_UNNAMED);
}

int tw_set_process_name(const char *name) {
    if (!name || !*name)
        return -EINVAL;
    const int rc = tw_runtime_prepare();
    if (rc < 0)
        return rc;
    char text[NAME_BYTES];
    copy_name(text, sizeof text, name);
    TW_LOCKED_SCOPE;
    for (size_t i = 0; i < NAME_BYTES; i++)
        atomic_store(&chosen.texts[(tw_names_version() + 1) % 2][i], text[i]);
    atomic_fetch_add(&chosen.version, 1);
    struct tw_track_local *local = tw_thread_find_local(&tw_track_source);
    if (local)
        tw_stream_restart_all(local);
    return 0;
}

int tw_set_thread_name(const char *name) {
    if (!name || !*name)
        return -EINVAL;
    if (!tw_thread_enter())
        return -EDEADLK;
    tw_runtime_resume();
    struct tw_track_local *local = tw_thread_make_local(&tw_track_source);
    if (local) {
        copy_name(local->preamble.thread_name, TW_THREAD_NAME_BYTES, name);
        tw_stream_restart_all(local);
    }
    tw_thread_leave();
    return local ? 0 : -ENOMEM;
}
