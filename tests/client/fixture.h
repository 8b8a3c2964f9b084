/* A service, a consumer of it, and the test's own process as the producer. */
#pragma once

#include <errno.h>
#include <tracewire-consumer.h>
#include <tracewire.h>

#include "common/base/bytes.h"
#include "common/wire/reader.h"
#include "tests/support/daemon.h"

#define CONFIG "buffers { size_kb: 8192 } data_sources { config { name: 'track_event' } } "

enum service {
    OURS,
    PERFETTOS,
    PRIVATE,
    N_SERVICES
};

extern struct tw_process daemon_process;
extern struct tw_consumer *consumer; /* the latest to be opened, which the functions here use */
extern struct tw_bytes trace;        /* what collect() was given */
extern struct tw_bytes story;        /* the callbacks, in the order that they ran */

void start_service(enum service service);

void open_consumer(enum service service);

/* Both of the above. */
void begin(int service);

void end(void);

int set_up(const char *config, tw_consumer_callback *done);

/* Waits for a session to enable the events first. */
void emit(int n_events);

/* A callback that adds `user`, a word, to the story. */
void tell(void *user, const struct tw_consumer_result *result);

bool story_has(const char *word);

/* The data of the latest blocking operation. */
struct tw_span given(void);

int collect(void *user, const void *data, size_t size);

size_t count_events(struct tw_span file);

size_t count_in_file(const char *path);

size_t count_collected(void);

/* Replaces `trace` with a read of the session. */
size_t count_read(void);
