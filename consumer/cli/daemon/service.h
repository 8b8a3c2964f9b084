/* How every subcommand reaches a service, and reads its answers. */
#pragma once

#include <tracewire-consumer.h>

#include "common/base/error.h"
#include "common/wire/message.h"
#include "common/wire/reader.h"
#include "consumer/cli/support/output.h"

#define TW_AUTO_CONSUMER TW_AUTO(tw_consumer_drop)

static inline void tw_consumer_drop(struct tw_consumer **slot) {
    tw_consumer_free(*slot);
    *slot = NULL;
}

/* The flags before the subcommand. */
struct tw_service_choice {
    const char *remote; /* NULL for this machine's daemon */
    const char *credentials;
    uint32_t link_timeout_ms;
};

void tw_service_choose(struct tw_service_choice choice);

/* If so, nothing of this machine may stand in for the daemon's: no catalog, probes or process. */
bool tw_service_is_remote(void);

/* "tracewire" and the flags that choose the daemon, as shell text, for advice that may be pasted:
 * an id means another session on another daemon. */
const char *tw_service_command(void);

/* `options.size` and the chosen daemon are filled in. A failure to connect shows in the first
 * operation. */
int tw_service_open(struct tw_consumer **out, struct tw_consumer_options options,
                    struct tw_error *error);

/* Says why the latest blocking operation failed. Returns TW_EXIT_FAILURE. */
int tw_service_fail(const struct tw_consumer *consumer);

/* The same for a read into tw_output_sink(), for which the output may be to blame. */
int tw_service_fail_read(const struct tw_consumer *consumer, const struct tw_output *output);

static inline struct tw_span tw_result_span(const struct tw_consumer_result *result) {
    return tw_span_of(result->data, result->data_size);
}

/* What the latest blocking operation gave. It is lent until the next. */
static inline struct tw_span tw_service_answer(const struct tw_consumer *consumer) {
    return tw_result_span(tw_consumer_last_result(consumer));
}

/* Whether an encoded ServiceState lists a data source of this name. */
bool tw_state_has_source(struct tw_span state, const char *name);

/* Decodes the next entry of a repeated field, skipping any that is malformed. A list may be longer
 * than the 65,535 entries that nanopb's arrays hold. */
#define TW_NEXT_ENTRY(reader, number, type, entry)                                                 \
    tw_next_entry(reader, number, TW_MESSAGE(type, entry), sizeof(type))

bool tw_next_entry(struct tw_wire_reader *reader, uint32_t number, struct tw_message entry,
                   size_t entry_size);
