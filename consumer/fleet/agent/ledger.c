#include "consumer/fleet/agent/ledger.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <utlist.h>

#include "common/base/random.h"
#include "common/system/write.h"
#include "common/wire/message.h"
#include "common/wire/reader.h"

#define FILE_NAME "ledger"
#define DRAFT_NAME "ledger.new"

enum {
    FORMAT_VERSION = 1,
    TASKS_TAG = 15,
};

static void free_task(struct tw_task *task) {
    tw_message_release(TW_MESSAGE(tracewire_FleetOrder, &task->order));
    tw_bytes_deinit(&task->order_bytes);
    free(task);
}

struct tw_task *tw_ledger_add(struct tw_ledger *ledger, const tracewire_FleetTask *saved) {
    struct tw_task *task = calloc(1, sizeof *task);
    if (!task)
        return NULL;
    task->saved = *saved;
    tw_bytes_append(&task->order_bytes, saved->order.data, saved->order.size);
    task->saved.order = tw_bytes_span(&task->order_bytes);
    if (task->order_bytes.failed ||
        !tw_message_decode(TW_MESSAGE(tracewire_FleetOrder, &task->order), task->saved.order)) {
        free_task(task);
        return NULL;
    }
    LL_APPEND(ledger->tasks, task);
    ledger->is_dirty = true;
    return task;
}

struct tw_task *tw_ledger_find(const struct tw_ledger *ledger, const char *capture) {
    for (struct tw_task *task = ledger->tasks; task; task = task->next)
        if (!task->is_forgotten && strcmp(task->saved.capture, capture) == 0)
            return task;
    return NULL;
}

void tw_ledger_sweep(struct tw_ledger *ledger) {
    for (struct tw_task **slot = &ledger->tasks, *task; (task = *slot);) {
        if (task->is_forgotten) {
            *slot = task->next;
            free_task(task);
            ledger->is_dirty = true;
        } else {
            slot = &task->next;
        }
    }
}

static void clear(struct tw_ledger *ledger) {
    for (struct tw_task *task = ledger->tasks; task; task = task->next)
        task->is_forgotten = true;
    tw_ledger_sweep(ledger);
    ledger->saved =
        (tracewire_FleetLedger){.format_version = FORMAT_VERSION, .instance = tw_random_fresh()};
    ledger->is_dirty = true;
}

static bool decode(struct tw_ledger *ledger, struct tw_span content) {
    if (!tw_message_decode(TW_MESSAGE(tracewire_FleetLedger, &ledger->saved), content) ||
        ledger->saved.format_version != FORMAT_VERSION || ledger->saved.instance == 0)
        return false;
    struct tw_wire_reader reader = tw_wire_reader_of(content);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        tracewire_FleetTask saved = {0};
        if (field.number == TASKS_TAG &&
            (!tw_message_decode(TW_MESSAGE(tracewire_FleetTask, &saved), field.bytes) ||
             !tw_ledger_add(ledger, &saved)))
            return false;
    }
    return true;
}

static int fail(const struct tw_ledger *ledger, const char *action, int code,
                struct tw_error *error) {
    return tw_error_set(error, -code,
                        "cannot %s the agent's ledger in %s: %s; mend that, or choose another "
                        "--state-dir",
                        action, ledger->folder, strerror(code));
}

/* A damaged ledger is given up: the catalog still shows which jobs have run. */
static int load(struct tw_ledger *ledger, struct tw_error *error) {
    TW_AUTO_CLOSE int fd = openat(ledger->folder_fd, FILE_NAME, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT ? 0 : fail(ledger, "read", errno, error);
    TW_AUTO_FREE uint8_t *content = malloc((size_t)status.st_size + 1);
    const ssize_t size = content ? read(fd, content, (size_t)status.st_size) : -1;
    if (size < 0)
        return fail(ledger, "read", errno, error);
    ledger->saved = (tracewire_FleetLedger){0};
    if (decode(ledger, tw_span_of(content, (size_t)size)))
        return 0;
    if (ledger->saved.format_version > FORMAT_VERSION)
        return tw_error_set(error, -EPROTONOSUPPORT,
                            "the ledger in %s is from a later version of tracewire; upgrade, or "
                            "remove it",
                            ledger->folder);
    ledger->was_damaged = true;
    clear(ledger);
    return 0;
}

int tw_ledger_init(struct tw_ledger *ledger, const char *folder, struct tw_error *error) {
    *ledger = (struct tw_ledger){.folder = folder, .folder_fd = -1};
    clear(ledger);
    int rc = tw_make_folder(folder);
    if (rc < 0)
        return fail(ledger, "make", -rc, error);
    ledger->folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (ledger->folder_fd < 0)
        return fail(ledger, "open", errno, error);
    if (flock(ledger->folder_fd, LOCK_EX | LOCK_NB) < 0)
        return errno != EWOULDBLOCK ? fail(ledger, "lock", errno, error)
                                    : tw_error_set(error, -EBUSY,
                                                   "an agent of this name is running here already, "
                                                   "in %s; stop it, or choose another --name",
                                                   folder);
    rc = load(ledger, error);
    return rc < 0 ? rc : tw_ledger_save(ledger, error);
}

void tw_ledger_deinit(struct tw_ledger *ledger) {
    clear(ledger);
    tw_close_slot(&ledger->folder_fd);
}

int tw_ledger_save(struct tw_ledger *ledger, struct tw_error *error) {
    if (!ledger->is_dirty)
        return 0;
    TW_AUTO_BYTES struct tw_bytes content = {0};
    tw_message_encode(&content, TW_MESSAGE(tracewire_FleetLedger, &ledger->saved));
    for (struct tw_task *task = ledger->tasks; task; task = task->next)
        if (!task->is_forgotten)
            tw_message_encode_field(&content, TASKS_TAG,
                                    TW_MESSAGE(tracewire_FleetTask, &task->saved));
    if (content.failed)
        return tw_error_no_memory(error);
    const int folder = ledger->folder_fd;
    TW_AUTO_CLOSE int fd =
        openat(folder, DRAFT_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(ledger, "write", errno, error);
    if (tw_write_all(fd, content.data, content.size) < 0 || fdatasync(fd) < 0 ||
        renameat(folder, DRAFT_NAME, folder, FILE_NAME) < 0 || fsync(folder) < 0)
        return fail(ledger, "write", errno, error);
    ledger->is_dirty = false;
    return 0;
}
