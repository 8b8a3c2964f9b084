/* The markers that programs write to the kernel's trace_marker file, in Android's syntax. */
#pragma once

#include "consumer/trace/kernel/timeline.h"

/* Takes "B|PID|NAME", "I|PID|NAME", "E", "E|PID", or "C", "S" or "F" with "|PID|NAME|VALUE", and
 * sets the event's kind, process and value. False for any other text. */
bool tw_atrace_parse(struct tw_span text, struct tw_kernel_event *event, struct tw_span *name);
