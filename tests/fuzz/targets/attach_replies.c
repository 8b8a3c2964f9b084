/* One reply to the attach client, which knocks at this process's own door. */
#include <poll.h>
#include <pthread.h>

#include "common/attach/client.h"
#include "common/attach/server.h"
#include "tests/fuzz/fuzz.h"

enum {
    TIMEOUT_MS = 60 * 1000
};

struct door {
    int listener;
    struct tw_span reply;
};

static void await_input(int fd) {
    TW_FUZZ_CHECK(TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN, 0}, 1, TIMEOUT_MS)) == 1);
}

static void *answer(void *argument) {
    const struct door *door = argument;
    await_input(door->listener);
    TW_AUTO_CLOSE int client = tw_attach_accept(door->listener);
    await_input(client);
    recv(client, NULL, 0, 0);
    send(client, door->reply.data, door->reply.size, MSG_NOSIGNAL);
    return NULL;
}

static int ask(struct tw_span reply) {
    TW_AUTO_CLOSE int listener = tw_attach_listen(TW_ATTACH_DOOR_SDK);
    pthread_t thread;
    struct door door = {listener, reply};
    TW_FUZZ_CHECK(listener >= 0 && pthread_create(&thread, NULL, answer, &door) == 0);
    struct tw_attach_info info;
    struct tw_error error = {0};
    const int rc = tw_attach_get_version(getpid(), TW_ATTACH_DOOR_SDK, TIMEOUT_MS, &info, &error);
    pthread_join(thread, NULL);

    TW_FUZZ_CHECK(rc <= 0 && (rc == 0) == !*error.text);
    TW_FUZZ_CHECK(rc < 0 || info.status <= TW_ATTACH_SUCCEEDED);
    for (const char *at = error.text; *at; at++) /* it goes to a terminal */
        TW_FUZZ_CHECK(*at >= ' ' && *at <= '~');
    return rc;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ask(tw_span_of(data, size));
    return 0;
}

static void add_seed(const struct tw_attach_reply *reply) {
    const struct tw_span seed =
        tw_span_of(reply, offsetof(struct tw_attach_reply, message) + strlen(reply->message) + 1);
    TW_FUZZ_CHECK(ask(seed) == reply->code);
    tw_fuzz_add_seed(seed);
}

void tw_fuzz_seeds(void) {
    add_seed(
        &(struct tw_attach_reply){TW_ATTACH_MAGIC, TW_ATTACH_VERSION, 0, TW_ATTACH_SUCCEEDED, ""});
    add_seed(&(struct tw_attach_reply){TW_ATTACH_MAGIC, TW_ATTACH_VERSION, -ELIBACC,
                                       TW_ATTACH_FAILED, "no such \033[1mlibrary"});
}
