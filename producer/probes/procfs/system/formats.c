/* From the text of each family's files to fields of SysStats. */
#include <ctype.h>

#include "common/wire/writer.h"
#include "producer/probes/kernel/scan.h"
#include "producer/probes/procfs/procfs.h"
#include "producer/probes/procfs/system/counters.h"

enum {
    STATS_MEMINFO = 1,
    STATS_VMSTAT = 2,
    STATS_CPU_TIMES = 3,
    STATS_FORKS = 4,
    STATS_IRQ_TOTAL = 5,
    STATS_IRQ = 6,
    STATS_SOFTIRQ_TOTAL = 7,
    STATS_SOFTIRQ = 8,
    STATS_DEVFREQ = 10,
    STATS_CPUFREQ_KHZ = 11,
    STATS_BUDDY = 12,
    STATS_DISK = 13,
    STATS_PRESSURE = 14,
    STATS_THERMAL = 15,
    STATS_CPUIDLE = 16,
    STATS_GPUFREQ_MHZ = 17,
    STATS_SLAB = 18,
};

/* Most entries of SysStats are what is counted, then its value. */
enum {
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
};

static void put_numbered(struct tw_bytes *out, uint32_t field, uint64_t key, uint64_t value) {
    const size_t entry = tw_wire_begin(out, field);
    tw_wire_put_varint(out, ENTRY_KEY, key);
    tw_wire_put_varint(out, ENTRY_VALUE, value);
    tw_wire_end(out, entry);
}

/* The caller ends the entry. */
static size_t begin_named(struct tw_bytes *out, uint32_t field, struct tw_span name,
                          uint64_t value) {
    const size_t entry = tw_wire_begin(out, field);
    tw_wire_put_bytes(out, ENTRY_KEY, name);
    tw_wire_put_varint(out, ENTRY_VALUE, value);
    return entry;
}

static bool is_chosen(const struct tw_counters *counters, uint8_t key) {
    return counters->choices.is_empty || counters->choices.has[key];
}

/* A part of the present file's path: 0 is its name, 1 its folder's, and so on. */
static struct tw_span path_part(const struct tw_counters *counters, size_t depth) {
    const char *const path = counters->file->path;
    for (const char *end = strchr(path, '\0');; depth--) {
        const char *const slash = memrchr(path, '/', (size_t)(end - path));
        if (depth == 0)
            return tw_span_of(slash + 1, (size_t)(end - slash - 1));
        end = slash;
    }
}

static uint64_t cpu_in_path(const struct tw_counters *counters, size_t depth) {
    struct tw_span folder = path_part(counters, depth);
    tw_scan_prefix(&folder, "cpu");
    return tw_scan_number(&folder);
}

/* ---- meminfo and vmstat, whose keys are the config's enums ---- */

/* Whether the two have the same letters and digits, as "Active(anon):" and "_ACTIVE_ANON" do. */
static bool is_spelt_alike(struct tw_span word, const char *constant) {
    for (size_t i = 0;; i++, constant++) {
        while (i < word.size && !isalnum(word.data[i]))
            i++;
        constant += strspn(constant, "_");
        if (i == word.size || toupper(word.data[i]) != *constant)
            return i == word.size && !*constant;
    }
}

/* 0 for a counter that the format has no number for. */
static uint8_t find_key(const struct tw_counters *counters, struct tw_span word) {
    static const char *const respellings[][2] = {{"SReclaimable:", "SlabReclaimable"},
                                                 {"SUnreclaim:", "SlabUnreclaimable"},
                                                 {"Committed_AS:", "CommitedAS"}};
    for (size_t i = 0; i < TW_COUNT(respellings); i++)
        if (tw_span_is(word, respellings[i][0]))
            word = tw_span_of_text(respellings[i][1]);
    const struct tw_schema_enum *const keys =
        tw_setting_field(&tw_sys_stats_probe, counters->format->list_setting)->enumeration;
    for (size_t i = 0; i < keys->n_constants; i++)
        if (is_spelt_alike(word, strchr(keys->constants[i].name, '_')))
            return (uint8_t)keys->constants[i].number;
    return 0;
}

static void put_keyed_lines(struct tw_counters *counters, struct tw_span text, uint32_t field,
                            struct tw_bytes *out) {
    struct tw_bytes *const keys = &counters->key_of_line;
    for (size_t i = 0; text.size > 0; i++) {
        struct tw_span line = tw_scan_line(&text);
        const struct tw_span word = tw_scan_word(&line);
        const uint8_t key = i < keys->size ? keys->data[i] : find_key(counters, word);
        if (i == keys->size)
            tw_bytes_append(keys, &key, 1);
        if (key && is_chosen(counters, key))
            put_numbered(out, field, key, tw_scan_number(&line));
    }
}

static void put_meminfo(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    put_keyed_lines(counters, text, STATS_MEMINFO, out);
}

static void put_vmstat(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    put_keyed_lines(counters, text, STATS_VMSTAT, out);
}

/* ---- The rest of /proc ---- */

static void put_cpu_times(struct tw_span cpu, struct tw_span line, struct tw_bytes *out) {
    enum {
        USER_NS = 2,
        STEAL_NS = 9
    }; /* the fields between are in the file's order */
    const size_t entry = tw_wire_begin(out, STATS_CPU_TIMES);
    tw_wire_put_varint(out, ENTRY_KEY, tw_scan_number_in(cpu));
    for (uint32_t field = USER_NS; field <= STEAL_NS && line.size > 0; field++)
        tw_wire_put_varint(out, field, tw_ticks_to_ns(tw_scan_number(&line)));
    tw_wire_end(out, entry);
}

/* Most interrupt numbers are never used, and are left out. */
static void put_interrupts(struct tw_span line, uint32_t total_field, uint32_t field,
                           struct tw_bytes *out) {
    tw_wire_put_varint(out, total_field, tw_scan_number(&line));
    for (uint64_t number = 0; line.size > 0; number++) {
        const uint64_t count = tw_scan_number(&line);
        if (count > 0 || field == STATS_SOFTIRQ)
            put_numbered(out, field, number, count);
    }
}

static void put_stat(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    enum {
        CPU_TIMES = 1,
        IRQ_COUNTS,
        SOFTIRQ_COUNTS,
        FORK_COUNT
    };
    while (text.size > 0) {
        struct tw_span line = tw_scan_line(&text), word = tw_scan_word(&line);
        if (tw_span_is(word, "intr") && is_chosen(counters, IRQ_COUNTS))
            put_interrupts(line, STATS_IRQ_TOTAL, STATS_IRQ, out);
        else if (tw_span_is(word, "softirq") && is_chosen(counters, SOFTIRQ_COUNTS))
            put_interrupts(line, STATS_SOFTIRQ_TOTAL, STATS_SOFTIRQ, out);
        else if (tw_span_is(word, "processes") && is_chosen(counters, FORK_COUNT))
            tw_wire_put_varint(out, STATS_FORKS, tw_scan_number(&line));
        else if (tw_scan_prefix(&word, "cpu") && word.size > 0 && is_chosen(counters, CPU_TIMES))
            put_cpu_times(word, line, out);
    }
}

/* Node 0, zone Normal 12 7 3 ... */
static void put_buddy(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    enum {
        NODE = 1,
        ZONE,
        FREE_BLOCKS
    };
    (void)counters;
    while (text.size > 0) {
        struct tw_span line = tw_scan_line(&text);
        const size_t entry = tw_wire_begin(out, STATS_BUDDY);
        tw_scan_skip(&line, 1);
        tw_wire_put_bytes(out, NODE, tw_scan_trim(tw_scan_until(&line, ',')));
        tw_scan_skip(&line, 1);
        tw_wire_put_bytes(out, ZONE, tw_scan_word(&line));
        while (line.size > 0)
            tw_wire_put_varint(out, FREE_BLOCKS, tw_scan_number(&line));
        tw_wire_end(out, entry);
    }
}

static void put_disks(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    /* Sectors and time of reads, writes and discards; count and time of flushes. Older kernels have
     * fewer columns. */
    static const uint8_t field_of_column[] = {
        [2] = 2, [3] = 3, [6] = 4, [7] = 5, [13] = 6, [14] = 7, [15] = 8, [16] = 9};
    (void)counters;
    while (text.size > 0) {
        struct tw_span line = tw_scan_line(&text);
        const size_t entry = tw_wire_begin(out, STATS_DISK);
        tw_scan_skip(&line, 2);
        tw_wire_put_bytes(out, ENTRY_KEY, tw_scan_word(&line));
        for (size_t column = 0; column < TW_COUNT(field_of_column) && line.size > 0; column++) {
            const uint64_t value = tw_scan_number(&line);
            if (field_of_column[column])
                tw_wire_put_varint(out, field_of_column[column], value);
        }
        tw_wire_end(out, entry);
    }
}

/* some avg10=0.00 avg60=0.00 avg300=0.00 total=MICROSECONDS */
static void put_pressure(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    enum {
        CPU_SOME = 1,
        IO_SOME = 3,
        MEMORY_SOME = 5
    }; /* each is followed by its "full" */
    const struct tw_span file = path_part(counters, 0);
    const uint64_t some = tw_span_is(file, "cpu")  ? CPU_SOME
                          : tw_span_is(file, "io") ? IO_SOME
                                                   : MEMORY_SOME;
    while (text.size > 0) {
        struct tw_span line = tw_scan_line(&text);
        const bool is_full = tw_span_is(tw_scan_word(&line), "full");
        for (struct tw_span word; (word = tw_scan_word(&line)).size > 0;)
            if (tw_scan_prefix(&word, "total="))
                put_numbered(out, STATS_PRESSURE, some + is_full, tw_scan_number(&word) * 1000);
    }
}

/* NAME active total size per-slab PAGES : tunables ... : slabdata active SLABS shared */
static void put_slabs(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    enum {
        N_SLABS = 3
    };
    (void)counters;
    tw_scan_line(&text);
    tw_scan_line(&text);
    while (text.size > 0) {
        struct tw_span line = tw_scan_line(&text);
        const struct tw_span name = tw_scan_word(&line);
        tw_scan_skip(&line, 4);
        const size_t entry = begin_named(out, STATS_SLAB, name, tw_scan_number(&line));
        tw_scan_skip(&line, 8);
        tw_wire_put_varint(out, N_SLABS, tw_scan_number(&line));
        tw_wire_end(out, entry);
    }
}

/* ---- /sys, with a value in each file ---- */

static void put_devfreq(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    if (text.size > 0)
        tw_wire_end(out,
                    begin_named(out, STATS_DEVFREQ, path_part(counters, 1), tw_scan_number(&text)));
}

/* A value's place in the list is its CPU, so one that has none gets 0. */
static void put_cpufreq(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    for (const uint64_t cpu = cpu_in_path(counters, 2); counters->next_cpu <= cpu;
         counters->next_cpu++)
        tw_wire_put_varint(out, STATS_CPUFREQ_KHZ,
                           counters->next_cpu == cpu ? tw_scan_number(&text) : 0);
}

/* The field is unsigned, so frost is written as 0. */
static void put_thermal(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    enum {
        TYPE = 3
    };
    if (text.size == 0)
        return;
    const int64_t degrees = (int64_t)tw_scan_number(&text) / 1000;
    const size_t entry =
        begin_named(out, STATS_THERMAL, path_part(counters, 1), (uint64_t)TW_MAX(degrees, 0));
    tw_wire_put_bytes(out, TYPE, tw_span_of_text(counters->file->label));
    tw_wire_end(out, entry);
}

static void put_cpuidle(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    if (text.size == 0)
        return;
    const size_t cpu = tw_wire_begin(out, STATS_CPUIDLE);
    tw_wire_put_varint(out, ENTRY_KEY, cpu_in_path(counters, 3));
    tw_wire_end(out, begin_named(out, ENTRY_VALUE, tw_span_of_text(counters->file->label),
                                 tw_scan_number(&text)));
    tw_wire_end(out, cpu);
}

/* Intel's driver gives a number. AMD's lists its levels, and marks one: "1: 800Mhz *". */
static void put_gpufreq(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out) {
    const bool is_list = tw_span_is(path_part(counters, 0), "pp_dpm_sclk");
    while (text.size > 0) {
        struct tw_span line = tw_scan_line(&text);
        tw_scan_skip(&line, is_list);
        const uint64_t mhz = tw_scan_number(&line);
        if (!is_list || tw_span_is(tw_scan_word(&line), "*"))
            tw_wire_put_varint(out, STATS_GPUFREQ_MHZ, mhz);
    }
}

#define CPUS "/sys/devices/system/cpu/cpu[0-9]*"
#define PROCFS "procfs to be mounted whole"

const struct tw_counter_format tw_counter_formats[TW_N_COUNTER_FORMATS] = {
    {"meminfo_period_ms", "meminfo_counters", "/proc/meminfo", NULL, PROCFS, put_meminfo},
    {"vmstat_period_ms", "vmstat_counters", "/proc/vmstat", NULL, PROCFS, put_vmstat},
    {"stat_period_ms", "stat_counters", "/proc/stat", NULL, PROCFS, put_stat},
    {"buddyinfo_period_ms", NULL, "/proc/buddyinfo", NULL, PROCFS, put_buddy},
    {"diskstat_period_ms", NULL, "/proc/diskstats", NULL, PROCFS, put_disks},
    {"psi_period_ms", NULL, "/proc/pressure/{cpu,io,memory}", NULL,
     "a kernel with CONFIG_PSI, booted with psi=1", put_pressure},
    {"slab_period_ms", NULL, "/proc/slabinfo", NULL, "a kernel with CONFIG_SLUB_DEBUG", put_slabs},
    {"devfreq_period_ms", NULL, "/sys/class/devfreq/*/cur_freq", NULL,
     "a device with a devfreq driver", put_devfreq},
    {"cpufreq_period_ms", NULL, CPUS "/cpufreq/scaling_cur_freq", NULL,
     "a cpufreq driver, which most virtual machines lack", put_cpufreq},
    {"thermal_period_ms", NULL, "/sys/class/thermal/thermal_zone*/temp", "type",
     "a thermal sensor, which most virtual machines lack", put_thermal},
    {"cpuidle_period_ms", NULL, CPUS "/cpuidle/state*/time", "name", "a cpuidle driver",
     put_cpuidle},
    {"gpufreq_period_ms", NULL, "/sys/class/drm/card[0-9]/{gt_act_freq_mhz,device/pp_dpm_sclk}",
     NULL, "an Intel or AMD GPU", put_gpufreq},
};
