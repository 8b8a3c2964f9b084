/* The signal frame by which a borrowed thread restores itself when its tracer is gone. */
#pragma once

#include "consumer/inject/x86_64/thread.h"

/* Writes the saved state below the red zone, and sets `frame` and `syscall_and_return`. */
int tw_frame_write(struct tw_thread *thread);
