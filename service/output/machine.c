#include "service/output/machine.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include "common/base/clock.h"
#include "common/wire/message.h"
#include "common/wire/trace_fields.h"

#define NOTICEABLE_DRIFT_NS (10 * (int64_t)TW_NS_PER_MS)

const char *tw_machine_name(void) {
    const char *name = getenv("PERFETTO_MACHINE_NAME");
    return name ? name : "Linux";
}

static void add_reading(perfetto_ClockSnapshot *snapshot, enum tw_clock_id id, uint64_t reading) {
    perfetto_Clock *clock = &snapshot->clocks[snapshot->clocks_count++];
    TW_SET(*clock, clock_id, id);
    TW_SET(*clock, timestamp, reading);
}

perfetto_ClockSnapshot tw_machine_clocks(void) {
    static const struct {
        enum tw_clock_id id;
        clockid_t clock;
    } clocks[] = {
        {TW_CLOCK_BOOTTIME, CLOCK_BOOTTIME},
        {TW_CLOCK_REALTIME_COARSE, CLOCK_REALTIME_COARSE},
        {TW_CLOCK_MONOTONIC_COARSE, CLOCK_MONOTONIC_COARSE},
        {TW_CLOCK_REALTIME, CLOCK_REALTIME},
        {TW_CLOCK_MONOTONIC, CLOCK_MONOTONIC},
        {TW_CLOCK_MONOTONIC_RAW, CLOCK_MONOTONIC_RAW},
    };
    perfetto_ClockSnapshot snapshot = {0};
    for (size_t i = 0; i < TW_COUNT(clocks); i++)
        add_reading(&snapshot, clocks[i].id, tw_clock_ns(clocks[i].clock));
#ifdef __x86_64__
    add_reading(&snapshot, TW_CLOCK_TSC, __builtin_ia32_rdtsc());
#endif
    return snapshot;
}

bool tw_clocks_drifted(const perfetto_ClockSnapshot *before, const perfetto_ClockSnapshot *after) {
    const uint64_t elapsed_ns = after->clocks[0].timestamp - before->clocks[0].timestamp;
    for (size_t i = 1; i < after->clocks_count; i++) {
        const int64_t drift_ns =
            (int64_t)(after->clocks[i].timestamp - before->clocks[i].timestamp - elapsed_ns);
        if (after->clocks[i].clock_id != TW_CLOCK_TSC && llabs(drift_ns) >= NOTICEABLE_DRIFT_NS)
            return true;
    }
    return false;
}

void tw_machine_describe(struct tw_bytes *out) {
    struct utsname kernel = {0};
    uname(&kernel);
    perfetto_SystemInfo info = {
        .has_utsname = true,
        .utsname = {.sysname = tw_span_of_text(kernel.sysname),
                    .version = tw_span_of_text(kernel.version),
                    .release = tw_span_of_text(kernel.release),
                    .machine = tw_span_of_text(kernel.machine)},
        .tracing_service_version = tw_span_of_text(TW_SERVICE_VERSION),
        .machine_name = tw_span_of_text(getenv("PERFETTO_MACHINE_NAME")),
    };
    TW_SET(info, page_size, (uint32_t)sysconf(_SC_PAGESIZE));
    TW_SET(info, num_cpus, (uint32_t)sysconf(_SC_NPROCESSORS_CONF));
    TW_SET(info, system_ram_bytes, (uint64_t)sysconf(_SC_PHYS_PAGES) * info.page_size);
    struct tm local;
    if (localtime_r(&(time_t){time(NULL)}, &local))
        TW_SET(info, timezone_off_mins, (int32_t)(local.tm_gmtoff / 60));
    tw_message_encode(out, TW_MESSAGE(perfetto_SystemInfo, &info));
}

struct tw_boot_id tw_machine_boot_id(void) {
    struct tw_boot_id id = {0};
    TW_AUTO_CLOSE int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (read(fd, id.text, sizeof id.text - 1) > 0)
        id.text[strcspn(id.text, "\n")] = '\0';
    return id;
}
