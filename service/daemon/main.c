/* tracewired: the service as a process of its own. */
#include <errno.h>
#include <signal.h>

#include "common/system/process.h"
#include "service/daemon/drop_ins.h"
#include "service/daemon/sockets.h"

static struct tw_service service;
static struct tw_drop_ins drop_ins;
static uv_signal_t stop_signals[2], hangup;

static void on_hangup(uv_signal_t *handle, int signal_number) {
    (void)handle, (void)signal_number;
    tw_drop_ins_reload(&drop_ins);
    tw_lobby_reload(&service.lobby);
}

static void on_stop_signal(uv_signal_t *handle, int signal_number) {
    (void)handle, (void)signal_number;
    tw_process_notify_manager("STOPPING=1");
    /* Closing them restores the default action, so a second signal ends the process at once. */
    for (size_t i = 0; i < TW_COUNT(stop_signals); i++)
        uv_close((uv_handle_t *)&stop_signals[i], NULL);
    uv_close((uv_handle_t *)&hangup, NULL);
    signal(SIGHUP, SIG_IGN); /* the default would cut the shutdown short */
    tw_drop_ins_close(&drop_ins);
    tw_service_stop(&service);
}

static void watch_signals(void) {
    static const int numbers[TW_COUNT(stop_signals)] = {SIGTERM, SIGINT};
    for (size_t i = 0; i < TW_COUNT(stop_signals); i++) {
        uv_signal_init(&service.loop.uv, &stop_signals[i]);
        uv_signal_start(&stop_signals[i], on_stop_signal, numbers[i]);
    }
    uv_signal_init(&service.loop.uv, &hangup);
    uv_signal_start(&hangup, on_hangup, SIGHUP);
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
        watch_signals();
        tw_drop_ins_init(&drop_ins, &service.broker, flags.config_dir, flags.sample);
        rc = tw_sockets_open(&service, &flags, &error);
        if (rc < 0) {
            on_stop_signal(NULL, 0);
        } else {
            tw_drop_ins_start(&drop_ins); /* nobody is served until the loop runs */
            tw_process_announce_ready("TRACED_NOTIFY_FD", parent_fd);
        }
        tw_service_run(&service);
    }
    if (rc < 0)
        tw_log_line(TW_LOG_ERROR, "%s", error.text);
    return rc < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
