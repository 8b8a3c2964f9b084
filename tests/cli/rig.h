/* What the CLI's tests share. */
#pragma once

#include <jansson.h>
#include <signal.h>
#include <string.h>

#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"

#define TW_TRACK_EVENT_CONFIG                                                                      \
    "buffers { size_kb: 4096 } data_sources { config { name: 'track_event' } }\n"

/* The packets that have this field. The file must be a run of whole packets. */
size_t tw_count_packets(const char *trace, uint32_t field);

size_t tw_count_events(const char *trace);

/* Starts cli_emit, and waits until it has written its events. It then stays. */
struct tw_process tw_start_emitter(int n_events);

/* Ends every emitter, in a test that has ended none itself. */
void tw_stop_emitters(void);

/* Waits until so many are connected. The daemon has then stored all from those that left. */
void tw_await_producers(size_t count);

/* Whether a recording has more than this in a file that it has not committed. */
bool tw_has_received(struct tw_process cli, size_t bytes);

/* Starts `tracewire record FLAGS`, and waits until it is recording. */
struct tw_process tw_start_recording(const char *flags);

/* Runs a command that must end with `status` and say `text` on standard error. */
#define TW_ASSERT_SAYS(command, status, text)                                                      \
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s", command), status).err, text)

/* What a command prints, parsed. The caller releases it. */
json_t *tw_run_json(const char *command);
