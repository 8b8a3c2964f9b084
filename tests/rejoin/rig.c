#include "tests/rejoin/rig.h"

#define KEY text_field(1, "key")

struct tw_process start_detached(const char *config) {
    const struct tw_process daemon = tw_start_daemon("");
    struct consumer *consumer = start_session(config);
    link_call(consumer->link, TW_RPC_DETACH, KEY);
    link_close(consumer->link);
    return daemon;
}

struct tw_process restart(void) {
    const struct tw_process daemon = tw_start_daemon("");
    TW_WAIT_UNTIL(tw_trigger("is anybody there") == 0);
    return daemon;
}

/* This EnableTracing only asks to be told of the end of the session. */
struct consumer *attach(void) {
    struct consumer *consumer = consumer_open();
    link_call(consumer->link, TW_RPC_ATTACH, KEY);
    consumer->enable_id =
        link_send(consumer->link, TW_RPC_ENABLE_TRACING, number_field(2, true), -1);
    return consumer;
}
