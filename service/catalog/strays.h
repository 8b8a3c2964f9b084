/* Files that the database does not know: what a crash left, or all of them once it has been lost.
 * These calls block, and read the database through a connection of their own. */
#pragma once

#include "common/base/bytes.h"
#include "service/catalog/files.h"

/* Deals with the unfinished files that nobody has open or has written since `started_ns`, and that
 * no live session will go on with. Half a snapshot is deleted. Of any other trace the whole packets
 * are stored, as an interrupted one. */
void tw_strays_sweep(const char *folder, uint64_t started_ns);

/* Appends a struct tw_trace_file for each stored trace that is not listed, oldest first. */
void tw_strays_find(const char *folder, const atomic_bool *gives_up, struct tw_bytes *found);
