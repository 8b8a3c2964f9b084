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

/* Starts `tracewire record FLAGS`, and waits until it is recording. */
struct tw_process tw_start_recording(const char *flags);

/* What a command prints, parsed. The caller releases it. */
json_t *tw_run_json(const char *command);
