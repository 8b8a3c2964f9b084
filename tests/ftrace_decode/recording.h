/* Runs decoders over the pages of kernel.h, and keeps their packets. */
#pragma once

#include "tests/ftrace_decode/kernel.h"

extern struct tw_bytes tw_trace; /* as a file would hold it */
extern unsigned tw_n_packets_to_drop;

/* A decoder that lives as long as the test, with the events of a list that ends in 0. */
struct tw_ftrace_decoder *tw_session_of(struct tw_ftrace_decoder_options options, const int *ids);

#define TW_SESSION(options, ...) tw_session_of(options, (const int[]){__VA_ARGS__, 0})
#define TW_OPTIONS(...) ((struct tw_ftrace_decoder_options){__VA_ARGS__})

/* Decodes the pages into an emptied tw_trace, and returns one line for each bundle:
 *
 *     cpu0 since=0 lost [TIME TID FIELD{1:7 2:'text'}] [TIME TID name{a=7}] compact{1:(10 5)} */
const char *tw_decode(struct tw_ftrace_decoder *decoder, uint32_t cpu);
