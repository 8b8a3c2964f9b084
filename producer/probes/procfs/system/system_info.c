/* linux.system_info: facts that do not change, written once. */
#include "producer/probes/procfs/batch.h"
#include "producer/probes/procfs/procfs.h"
#include "producer/probes/procfs/settings.h"
#include "producer/probes/procfs/system/cpus.h"
#include "proto/perfetto/config/data_source_config.pb.h"

enum {
    PACKET_CPU_INFO = 67,
};

static int start(struct tw_probe *probe, struct tw_error *error) {
    struct tw_batch batch = {.probe = probe, .packet_field = PACKET_CPU_INFO};
    const int rc = tw_cpus_describe("", tw_batch_begin(&batch));
    tw_batch_send(&batch);
    tw_bytes_deinit(&batch.fields);
    if (rc < 0)
        return tw_error_set(error, rc,
                            "not recorded: cannot read /proc/cpuinfo: %s; mount procfs whole",
                            strerror(-rc));
    return 0;
}

static void stop(struct tw_probe *probe) {
    (void)probe;
}

const struct tw_probe_type tw_system_info_probe = {
    .name = "linux.system_info",
    .config_field = perfetto_DataSourceConfig_system_info_config_tag,
    .start = start,
    .stop = stop,
};
