/* linux.system_info: facts that do not change, written once. */
#include "producer/probes/procfs/batch.h"
#include "producer/probes/procfs/procfs.h"
#include "producer/probes/procfs/settings.h"
#include "producer/probes/procfs/system/hardware.h"
#include "proto/perfetto/config/data_source_config.pb.h"

enum {
    PACKET_CPU_INFO = 67,
    PACKET_INTERRUPT_INFO = 130,
};

static void write_facts(const struct tw_probe *probe, uint32_t packet_field, const char *file,
                        int (*describe)(const char *root, struct tw_bytes *out)) {
    struct tw_batch batch = {.probe = probe, .packet_field = packet_field};
    const int rc = describe("", tw_batch_begin(&batch));
    if (rc < 0)
        tw_probe_warn(probe, "cannot read %s: %s; it needs procfs to be mounted whole", file,
                      strerror(-rc));
    tw_batch_send(&batch);
    tw_bytes_deinit(&batch.fields);
}

static int start(struct tw_probe *probe, struct tw_error *error) {
    (void)error;
    write_facts(probe, PACKET_CPU_INFO, "/proc/cpuinfo", tw_describe_cpus);
    if (tw_setting(probe, "irq_names"))
        write_facts(probe, PACKET_INTERRUPT_INFO, "/proc/interrupts", tw_describe_interrupts);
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
