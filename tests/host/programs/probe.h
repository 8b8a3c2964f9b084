/* How the host programs look at themselves and do their chores. None of it calls the SDK. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

/* Ends the program with status 1 unless the condition holds. */
#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)

void require(bool holds, const char *condition, const char *file, int line);

/* The test's time limit ends a wait that never does. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    usleep(1000)

pthread_t start_thread(void *(*body)(void *), void *argument);

/* Runs `body` in a child that then calls _exit(), and waits for its success. Returns its pid. */
pid_t run_in_child(void (*body)(void));

/* Unbuffered, so that no child inherits it. */
void print_number(long number);

long private_kib(void);

bool is_stopped(pid_t pid);

int count_sockets(void);

/* Whether the service has caught up with at least half of the SDK's shared memory. */
bool is_memory_half_free(void);

/* Loads one of the plugins and has it write one slice. Returns the handle. */
void *run_plugin(const char *colour);

/* It must really leave the process. */
void unload_plugin(void *plugin, const char *colour);
