/* The public functions that are not trace points: they check their input and call the runtime. */
#include <errno.h>
#include <strings.h>
#include <sys/auxv.h>
#include <tracewire.h>

#include "common/base/options.h"
#include "common/text/units.h"
#include "producer/sdk/console/console.h"
#include "producer/sdk/guest/lock.h"
#include "producer/sdk/runtime.h"
#include "producer/sdk/track/track_source.h"
#include "proto/perfetto/producer_port.pb.h"

#define SHM_SIZE_VARIABLE "TRACEWIRE_SHM_SIZE"
#define ATTACH_VARIABLE "TRACEWIRE_ATTACH"

/* A private copy lives in somebody else's program, and the variables are meant for that. */
#ifdef TW_SDK_PRIVATE
static const bool is_private = true;
#else
static const bool is_private = false;
#endif

enum {
    MIN_SHM_BYTES = 4 * TW_PAGE_BYTES,
    DEFAULT_SHM_BYTES = 16 << 20,
    MAX_TRIGGER_BYTES = 255,
    DEFAULT_ATTACH_IDLE_MS = 10000,
};

static bool is_valid_shm_size(uint64_t bytes) {
    return bytes >= MIN_SHM_BYTES && bytes <= TW_SHM_MAX_BYTES;
}

/* The variable wins, since it is what somebody who sees losses can change without rebuilding. A
 * slip in it must not cost them the recording, so that is reported to the session instead. */
static void choose_shm_size(struct tw_runtime_settings *settings, uint64_t option_bytes) {
    uint64_t bytes = option_bytes ? option_bytes : DEFAULT_SHM_BYTES;
    const char *text = is_private ? NULL : secure_getenv(SHM_SIZE_VARIABLE);
    if (text && *text) {
        uint64_t typed;
        if (tw_parse_size(text, &typed, NULL) == 0 && is_valid_shm_size(typed))
            bytes = typed;
        else
            settings->notice = SHM_SIZE_VARIABLE " was ignored; set it to a size with a unit, "
                                                 "from 32kb to 256mb";
    }
    settings->shm_bytes = (size_t)(bytes + TW_PAGE_BYTES - 1) / TW_PAGE_BYTES * TW_PAGE_BYTES;
}

/* A program's own refusal is final. A slip in the variable may have been meant as "off". */
static enum tw_attach_mode choose_attach_mode(struct tw_runtime_settings *settings) {
    if (is_private || settings->options.attach_mode == TW_ATTACH_OFF)
        return TW_ATTACH_OFF;
    const enum tw_attach_mode option = (enum tw_attach_mode)settings->options.attach_mode;
    const char *text = secure_getenv(ATTACH_VARIABLE);
    if (!text || !*text) {
        const enum tw_attach_mode usual =
            getauxval(AT_SECURE) ? TW_ATTACH_OFF : TW_ATTACH_ON_DEMAND;
        return option == TW_ATTACH_DEFAULT ? usual : option;
    }
    if (strcasecmp(text, "always") == 0)
        return TW_ATTACH_ALWAYS;
    if (strcasecmp(text, "on-demand") == 0 || strcasecmp(text, "on_demand") == 0)
        return TW_ATTACH_ON_DEMAND;
    if (strcasecmp(text, "off") != 0)
        settings->notice = ATTACH_VARIABLE " was taken as off; set it to off, on-demand or always";
    return TW_ATTACH_OFF;
}

int tw_init(const struct tw_options *options) {
    struct tw_runtime_settings settings = {.track_source = &tw_track_source,
                                           .console = &tw_console};
    const struct tw_options *chosen = &settings.options;
    int rc = tw_options_import(&settings.options, sizeof settings.options, options);
    if (rc < 0)
        return rc;
    if (chosen->flags & ~(uint64_t)TW_INIT_NO_SYSTEM_BACKEND)
        return -ENOTSUP;
    const bool has_system = !(chosen->flags & TW_INIT_NO_SYSTEM_BACKEND);
    if ((chosen->shm_bytes != 0 && !is_valid_shm_size(chosen->shm_bytes)) ||
        chosen->startup_ms > (has_system ? UINT32_MAX : 0) ||
        chosen->attach_mode > TW_ATTACH_ALWAYS || chosen->attach_idle_ms > INT32_MAX)
        return -EINVAL;

    tw_console_note_streams();
    choose_shm_size(&settings, chosen->shm_bytes);
    settings.attach_mode = choose_attach_mode(&settings);
    settings.attach_idle_ms =
        chosen->attach_idle_ms ? (uint32_t)chosen->attach_idle_ms : DEFAULT_ATTACH_IDLE_MS;
    rc = has_system ? tw_address_parse(&settings.address, tw_producer_socket_name()) : 0;
    if (rc == 0)
        rc = tw_runtime_start(&settings);
    if (rc == 0)
        tw_runtime_await_services();
    return rc;
}

int tw_connect(int socket_fd) {
    const int rc = tw_runtime_connect(socket_fd);
    if (rc == 0)
        tw_runtime_await_services();
    return rc;
}

int tw_shutdown(void) {
    return tw_runtime_shut_down();
}

int tw_interceptor_register(const struct tw_interceptor_options *options) {
    struct tw_interceptor_options chosen;
    int rc = tw_options_import(&chosen, sizeof chosen, options);
    if (rc == 0)
        rc = tw_runtime_prepare();
    if (rc < 0)
        return rc;
    TW_LOCKED_SCOPE;
    return tw_interceptors_add(&tw_runtime_producer()->interceptors, &chosen);
}

int tw_trigger(const char *name) {
    if (!name || !*name || strlen(name) > MAX_TRIGGER_BYTES)
        return -EINVAL;
    const perfetto_ActivateTriggersRequest request = {.trigger_names = (char *[]){(char *)name},
                                                      .trigger_names_count = 1};
    const int host_errno = errno;
    const int rc = tw_runtime_send_now(TW_RPC_ACTIVATE_TRIGGERS,
                                       TW_MESSAGE(perfetto_ActivateTriggersRequest, &request));
    errno = host_errno;
    return rc;
}
