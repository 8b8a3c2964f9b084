#include "producer/sdk/guest/doorbell.h"

#include "common/ipc/socket.h"

int tw_doorbell_prepare(struct tw_doorbell *doorbell) {
    const int chime = tw_descriptor_check(&doorbell->chime);
    if (chime >= 0 && tw_descriptor_check(&doorbell->button) >= 0)
        return chime;
    tw_doorbell_close(doorbell);
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    const int button_rc = tw_descriptor_take(&doorbell->button, pair[0]);
    if (tw_descriptor_take(&doorbell->chime, pair[1]) < 0 || button_rc < 0)
        return -1;
    tw_latch_open(&doorbell->latch);
    return doorbell->chime.fd;
}

void tw_doorbell_silence(struct tw_doorbell *doorbell) {
    uint8_t rings[256];
    tw_socket_receive(tw_descriptor_check(&doorbell->chime), rings, sizeof rings, NULL);
}

void tw_doorbell_ring(struct tw_doorbell *doorbell) {
    if (!tw_latch_enter(&doorbell->latch))
        return;
    tw_descriptor_send(&doorbell->button, tw_span_of("", 1), -1);
    tw_latch_leave(&doorbell->latch);
}

void tw_doorbell_close(struct tw_doorbell *doorbell) {
    tw_latch_close(&doorbell->latch);
    tw_descriptor_close(&doorbell->button);
    tw_descriptor_close(&doorbell->chime);
}
