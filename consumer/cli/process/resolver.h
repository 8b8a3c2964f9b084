/* A `tracewire-probes --resolve` through which a trace passes on its way to the output, so that the
 * agent's raw stacks become samples. The main thread owns it. */
#pragma once

#include <tracewire-consumer.h>

#include "common/base/error.h"
#include "consumer/cli/support/output.h"
#include "proto/span.h"

struct tw_resolver {
    pid_t pid;     /* 0 if there is none, and then the rest means nothing */
    int feed_fd;   /* its standard input */
    int result_fd; /* readable when there is something to drain; -1 after the end */
    tw_consumer_sink *sink;
    void *user;
};

/* `settings` is the agent's SamplerConfig. Unless `may_speak`, it gets no standard error. */
int tw_resolver_start(struct tw_resolver *resolver, struct tw_span settings, bool may_speak,
                      tw_consumer_sink *sink, void *user, struct tw_error *error);

/* These three pass on whatever has come out. They return 0, the sink's failure, -EPIPE if the
 * program failed, or -EINTR if the user gave up waiting. Only the first never waits. */
int tw_resolver_drain(struct tw_resolver *resolver);

int tw_resolver_feed(struct tw_resolver *resolver, struct tw_span data);

int tw_resolver_finish(struct tw_resolver *resolver);

/* Ends and reaps it, if there is one. */
void tw_resolver_deinit(struct tw_resolver *resolver);

/* For a trace that has been written but not committed: if it is a file with raw stacks, puts a
 * resolved one in its place. A failure is a warning, and leaves it as it was. */
void tw_resolver_rewrite(struct tw_output *output);
