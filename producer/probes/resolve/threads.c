#include "producer/probes/resolve/threads.h"

#include <fcntl.h>
#include <stdio.h>

#include "common/base/hash.h"
#include "producer/probes/procfs/process/task.h"

enum {
    MAX_REMEMBERED = 1 << 17,
    MAX_STAND_INS = 1 << 30,
};

struct tw_host_tid {
    uint64_t key;
    int32_t host_tid;
    UT_hash_handle hh;
};

static uint64_t key_of(int32_t pid, int32_t inner_tid) {
    return (uint64_t)pid << 32 | (uint32_t)inner_tid;
}

static struct tw_host_tid *find(const struct tw_host_tids *tids, int32_t pid, int32_t inner_tid) {
    const uint64_t key = key_of(pid, inner_tid);
    struct tw_host_tid *entry;
    HASH_FIND(hh, tids->entries, &key, sizeof key, entry);
    return entry;
}

void tw_host_tids_deinit(struct tw_host_tids *tids) {
    struct tw_host_tid *entry = tids->entries;
    HASH_CLEAR(hh, tids->entries);
    while (entry) {
        struct tw_host_tid *next = entry->hh.next;
        free(entry);
        entry = next;
    }
}

void tw_host_tids_set(struct tw_host_tids *tids, int32_t pid, int32_t inner_tid, int32_t host_tid) {
    struct tw_host_tid *entry = find(tids, pid, inner_tid);
    if (!entry && HASH_COUNT(tids->entries) == MAX_REMEMBERED)
        entry = tids->entries;
    if (entry)
        HASH_DEL(tids->entries, entry);
    else
        entry = malloc(sizeof *entry);
    if (!entry)
        return;
    *entry = (struct tw_host_tid){.key = key_of(pid, inner_tid), .host_tid = host_tid};
    HASH_ADD(hh, tids->entries, key, sizeof entry->key, entry);
    if (!entry->hh.tbl)
        free(entry);
}

/* 0 if the thread has gone, or has only the id that we know it by. */
static int32_t read_inner_tid(int32_t pid, int32_t host_tid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/status", pid, host_tid);
    TW_AUTO_BYTES struct tw_bytes status = {0};
    if (tw_scan_read_at(AT_FDCWD, path, TW_MIB, &status) < 0)
        return 0;
    struct tw_span ids = tw_scan_value(tw_bytes_span(&status), "NSpid");
    int32_t inner_tid = 0;
    for (tw_scan_skip(&ids, 1); ids.size > 0;)
        inner_tid = (int32_t)tw_scan_number(&ids);
    return inner_tid;
}

int32_t tw_inner_pid(int32_t pid) {
    return read_inner_tid(pid, pid);
}

static void learn_living_threads(struct tw_host_tids *tids, int32_t pid) {
    TW_AUTO_CLOSE int proc_fd = open("/proc", O_PATH | O_CLOEXEC);
    TW_AUTO(tw_task_list_drop) DIR *threads = tw_task_list(proc_fd, pid, "task");
    for (int32_t host_tid; (host_tid = tw_task_next_id(threads)) >= 0;) {
        const int32_t inner_tid = read_inner_tid(pid, host_tid);
        if (inner_tid > 0)
            tw_host_tids_set(tids, pid, inner_tid, host_tid);
    }
}

int32_t tw_host_tids_find(struct tw_host_tids *tids, int32_t pid, int32_t inner_tid,
                          bool may_be_new) {
    const struct tw_host_tid *entry = find(tids, pid, inner_tid);
    if (!entry || (may_be_new && read_inner_tid(pid, entry->host_tid) != inner_tid)) {
        learn_living_threads(tids, pid);
        entry = find(tids, pid, inner_tid);
    }
    if (entry)
        return entry->host_tid;
    const int32_t stand_in = TW_MAX_TID + 1 + (int32_t)(tids->n_stand_ins++ % MAX_STAND_INS);
    tw_host_tids_set(tids, pid, inner_tid, stand_in);
    return stand_in;
}
