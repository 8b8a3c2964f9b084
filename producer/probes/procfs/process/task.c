#include "producer/probes/procfs/process/task.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>

enum {
    KERNEL_THREAD_FLAG = 0x00200000
};

bool tw_task_parse_stat(struct tw_span text, struct tw_task_stat *stat) {
    /* The name may hold any byte, so only the last parenthesis is sure to end it. */
    tw_scan_until(&text, '(');
    const uint8_t *const name_end = text.size ? memrchr(text.data, ')', text.size) : NULL;
    if (!name_end)
        return false;
    const size_t name_size = (size_t)(name_end - text.data);
    *stat = (struct tw_task_stat){0};
    memcpy(stat->name, text.data, TW_MIN(name_size, sizeof stat->name - 1));

    struct tw_span rest = tw_span_of(name_end + 1, text.size - name_size - 1);
    tw_scan_skip(&rest, 1);
    stat->parent_pid = (int32_t)tw_scan_number(&rest);
    tw_scan_skip(&rest, 4);
    stat->is_kernel_thread = tw_scan_number(&rest) & KERNEL_THREAD_FLAG;
    tw_scan_skip(&rest, 4);
    stat->user_ns = tw_ticks_to_ns(tw_scan_number(&rest));
    stat->kernel_ns = tw_ticks_to_ns(tw_scan_number(&rest));
    tw_scan_skip(&rest, 6);
    stat->start_ns = tw_ticks_to_ns(tw_scan_number(&rest));
    return rest.size > 0;
}

int tw_task_open(int proc_fd, int32_t pid, const char *file) {
    char path[64];
    snprintf(path, sizeof path, "%d/%s", pid, file);
    return openat(proc_fd, path, O_RDONLY | O_CLOEXEC);
}

/* TID/stat would add up every thread of the process; TID/task/TID/stat reads one. */
int tw_task_open_thread(int proc_fd, int32_t tid) {
    char folder[32];
    snprintf(folder, sizeof folder, "task/%d", tid);
    return tw_task_open(proc_fd, tid, folder);
}

int32_t tw_task_next_id(DIR *folder) {
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (isdigit((unsigned char)entry->d_name[0]))
            return (int32_t)tw_scan_number_in(tw_span_of_text(entry->d_name));
    return -1;
}

DIR *tw_task_list(int proc_fd, int32_t pid, const char *folder) {
    TW_AUTO_CLOSE int fd = tw_task_open(proc_fd, pid, folder);
    DIR *const list = fd < 0 ? NULL : fdopendir(fd);
    if (list)
        tw_take_fd(&fd);
    return list;
}
