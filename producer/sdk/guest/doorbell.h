/* Wakes the SDK's thread, which owns it. It is a socket pair because an eventfd has no inode of its
 * own, so nobody could tell it from one of the host's. All zeros is a bell that is not there. */
#pragma once

#include "producer/sdk/guest/descriptor.h"
#include "producer/sdk/guest/latch.h"

struct tw_doorbell {
    struct tw_latch latch; /* guards `button` */
    struct tw_descriptor button;
    struct tw_descriptor chime;
};

/* The descriptor to poll, or -1. Makes the pair anew if it is missing or the host closed it. */
int tw_doorbell_prepare(struct tw_doorbell *doorbell);

void tw_doorbell_silence(struct tw_doorbell *doorbell);

/* From any thread or signal handler. */
void tw_doorbell_ring(struct tw_doorbell *doorbell);

void tw_doorbell_close(struct tw_doorbell *doorbell);
