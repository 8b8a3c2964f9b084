/* Field numbers of ProcessTree, and of its processes and threads. */
#pragma once

enum {
    TREE_PROCESS = 1,
    TREE_THREAD = 2,
    TREE_END_TIME = 3,
};

enum {
    PROCESS_PID = 1,
    PROCESS_PARENT_PID = 2,
    PROCESS_ARGUMENT = 3,
    PROCESS_UID = 5,
    PROCESS_INNER_PID = 6,
    PROCESS_START_NS = 7,
    PROCESS_IS_KERNEL_THREAD = 8,
    PROCESS_ARGUMENT_IS_NAME = 9,
};

enum {
    THREAD_TID = 1,
    THREAD_NAME = 2,
    THREAD_PID = 3,
    THREAD_INNER_TID = 4,
};
