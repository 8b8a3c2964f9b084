/* Turns raw packets into samples and names. They come from the sampled process, so only the fields
 * that the service stamps on them are believed.
 *
 * What replaces a packet stays on that packet's sequence, so no new id can clash with the trace's.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/sampling/plan.h"

struct tw_resolver;

/* Both arguments must outlive it. Returns NULL if memory is short. */
struct tw_resolver *tw_resolver_new(struct tw_text_list debug_folders, struct tw_bytes *records);

/* Accepts NULL. */
void tw_resolver_free(struct tw_resolver *resolver);

/* Give it every packet. True if it has appended to `records` what replaces this one. */
bool tw_resolver_take(struct tw_resolver *resolver, struct tw_span packet);

void tw_resolver_print_notices(struct tw_resolver *resolver);
