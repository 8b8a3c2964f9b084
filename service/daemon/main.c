/* tracewired: the service as a process of its own. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "common/base/process.h"
#include "common/ipc/socket.h"
#include "service/daemon/drop_ins.h"
#include "service/daemon/flags.h"

#define INHERITED_PRODUCER "ANDROID_SOCKET_traced_producer"
#define INHERITED_CONSUMER "ANDROID_SOCKET_traced_consumer"

static struct tw_service service;
static struct tw_drop_ins drop_ins;
static uv_signal_t stop_signals[2];

static int listen_on_inherited(struct tw_flags *flags, struct tw_error *error) {
    flags->producer.name = INHERITED_PRODUCER;
    flags->consumer.name = INHERITED_CONSUMER;
    flags->producer.inherited_fd = tw_descriptor_from(INHERITED_PRODUCER);
    flags->consumer.inherited_fd = tw_descriptor_from(INHERITED_CONSUMER);
    if (flags->producer.inherited_fd < 0 || flags->consumer.inherited_fd < 0)
        return tw_error_set(error, -EINVAL,
                            "inherited sockets come as a pair; set both " INHERITED_PRODUCER
                            " and " INHERITED_CONSUMER " to descriptor numbers, or neither");
    const int rc = tw_service_listen(&service, TW_PEER_PRODUCER, &flags->producer, error);
    return rc < 0 ? rc : tw_service_listen(&service, TW_PEER_CONSUMER, &flags->consumer, error);
}

static int listen_on_names(struct tw_flags *flags, struct tw_error *error) {
    TW_AUTO_FREE char *names = strdup(tw_producer_socket_name());
    int rc = names ? 0 : tw_error_no_memory(error);
    for (char *rest = names; rc == 0 && (flags->producer.name = strsep(&rest, ","));)
        rc = tw_service_listen(&service, TW_PEER_PRODUCER, &flags->producer, error);
    flags->consumer.name = tw_consumer_socket_name();
    if (rc == 0)
        rc = tw_service_listen(&service, TW_PEER_CONSUMER, &flags->consumer, error);
    if (rc == 0)
        tw_log(&service.loop, "listening on %s for producers and on %s for consumers",
               tw_producer_socket_name(), flags->consumer.name);
    return rc;
}

static void on_stop_signal(uv_signal_t *handle, int signal_number) {
    (void)handle, (void)signal_number;
    /* Closing them restores the default action, so a second signal ends the process at once. */
    for (size_t i = 0; i < TW_COUNT(stop_signals); i++)
        uv_close((uv_handle_t *)&stop_signals[i], NULL);
    tw_drop_ins_close(&drop_ins);
    tw_service_stop(&service);
}

static void watch_stop_signals(void) {
    static const int numbers[TW_COUNT(stop_signals)] = {SIGTERM, SIGINT};
    for (size_t i = 0; i < TW_COUNT(stop_signals); i++) {
        uv_signal_init(&service.loop.uv, &stop_signals[i]);
        uv_signal_start(&stop_signals[i], on_stop_signal, numbers[i]);
    }
}

int main(int argc, char **argv) {
    tw_process_prepare();
    struct tw_flags flags;
    const int status = tw_flags_parse(&flags, argc, argv);
    if (status != TW_KEEP_GOING)
        return status;
    const int parent_fd = flags.goes_to_background ? tw_process_fork_to_background() : -1;

    struct tw_error error;
    const struct tw_service_options options = {flags.limits, .is_daemon = true, .has_catalog = true,
                                               .retention = flags.retention};
    int rc = tw_service_init(&service, &options, &error);
    if (rc == 0) {
        watch_stop_signals();
        tw_drop_ins_init(&drop_ins, &service.broker, flags.config_dir, flags.sample);
        const bool inherits = getenv(INHERITED_PRODUCER) || getenv(INHERITED_CONSUMER);
        rc = (inherits ? listen_on_inherited : listen_on_names)(&flags, &error);
        if (rc < 0) {
            on_stop_signal(NULL, 0);
        } else {
            tw_drop_ins_start(&drop_ins); /* nobody is served until the loop runs */
            tw_process_announce_ready("TRACED_NOTIFY_FD", parent_fd);
        }
        tw_service_run(&service);
    }
    if (rc < 0)
        fprintf(stderr, "tracewired: %s\n", error.text);
    return rc < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
