/* What each tracer gives the benchmark's harness. Every loop writes two events a turn. */
#pragma once

#include <stdbool.h>

/* Whether a session is recording the events below. */
bool bench_connect(void);

void bench_plain(long n_turns);

/* Both events have an integer and a short string. */
void bench_arguments(long n_turns, const char *text);
