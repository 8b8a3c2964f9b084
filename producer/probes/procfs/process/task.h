/* The files of one task under /proc. The task may end between any two reads. */
#pragma once

#include <dirent.h>

#include "producer/probes/kernel/scan.h"

struct tw_task_stat {
    char name[64]; /* kernel workers have longer names than other tasks */
    int32_t parent_pid;
    bool is_kernel_thread;
    uint64_t user_ns, kernel_ns;
    uint64_t start_ns; /* tells the holders of one id apart */
};

/* False if the text is not a whole `stat` file. */
bool tw_task_parse_stat(struct tw_span text, struct tw_task_stat *stat);

/* These return -1 if the task is gone or hidden. */
int tw_task_open(int proc_fd, int32_t pid, const char *file);
int tw_task_open_thread(int proc_fd, int32_t tid);

/* The next entry of a folder that is a number, or -1 after the last. `folder` may be NULL. */
int32_t tw_task_next_id(DIR *folder);

/* A folder of the process, such as "task"; NULL if it is gone or hidden. */
DIR *tw_task_list(int proc_fd, int32_t pid, const char *folder);

static inline void tw_task_list_drop(DIR **folder) {
    if (*folder)
        closedir(*folder);
}
