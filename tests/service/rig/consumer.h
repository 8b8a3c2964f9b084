/* A scripted consumer, and the scene that most tests begin with. */
#pragma once

#include "tests/service/rig/producer.h"
#include "tests/support/daemon.h"

struct consumer {
    struct link *link;
    uint64_t enable_id, observe_id;
};

struct consumer *consumer_open(void);

/* Sends EnableTracing, which must be accepted. `file_fd` may be -1. */
void consumer_enable(struct consumer *consumer, const char *config, int file_fd);

/* A new consumer with a session. */
struct consumer *consumer_with_session(const char *config);

/* The error with which a new consumer's config is refused. */
const char *refusal_of(const char *config);

bool consumer_has_ended(struct consumer *consumer);

/* Waits for the end of the session, and returns the error that came with it. */
const char *consumer_wait_end(struct consumer *consumer);

/* Stops the session, which must end with no error. */
void consumer_stop(struct consumer *consumer);

/* Returns the request's id. */
uint64_t consumer_send_flush(struct consumer *consumer, uint32_t timeout_ms);

/* Through ReadBuffers, in file form. */
struct tw_span consumer_read(struct consumer *consumer);

#define ASSERT_READS(consumer, labels) ck_assert_str_eq(labels_in(consumer_read(consumer)), labels)

struct tw_span consumer_stats(struct consumer *consumer);

/* The ServiceState. */
struct tw_span consumer_state(struct consumer *consumer);

/* `types` is a mask. */
void consumer_observe(struct consumer *consumer, uint32_t types);

/* Waits for the next ObservableEvents. */
struct tw_span consumer_next_event(struct consumer *consumer);

/* The CloneSessionResponse. */
struct tw_span consumer_clone(struct consumer *consumer, struct tw_span request, int file_fd);

/* A daemon, and a session in which one producer, which takes no flushes, has a writer. */
struct scene {
    struct tw_process daemon;
    struct producer *producer;
    struct consumer *consumer;
    struct writer *writer;
};

struct scene scene_with(const char *config, int file_fd);

/* Hangs up the consumer, and checks that the daemon ends cleanly. Returns its log. */
const char *scene_end(struct scene scene);
