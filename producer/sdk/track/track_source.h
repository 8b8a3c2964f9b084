/* The `track_event` data source. It keeps each category's gate equal to the set of instances that
 * want it, which is all that a trace point that is off ever looks at. */
#pragma once

#include "producer/sdk/source/source.h"
#include "producer/sdk/track/vocabulary/symbols.h"

extern struct tw_source tw_track_source;

/* How many forks lie between the first process and this one. */
uint32_t tw_track_source_generation(void);

/* The generation again, as one of the bits that a gate leaves free, for a scope to carry. */
#define TW_GENERATION_BITS UINT32_C(0x7fff0000)
extern __attribute__((visibility("hidden"))) _Atomic uint32_t tw_track_source_generation_bit;

/* Brings the gate of a category that may be new up to date. Any thread or signal handler. */
void tw_track_source_select(struct tw_symbol *category);

/* The instances that want a category, which needs no symbol. Any thread or signal handler. */
uint32_t tw_track_source_ask(struct tw_span category);

/* From any thread or signal handler: tells the service of a new category. */
void tw_track_source_declare(const struct tw_symbol *category);
