#include "producer/probes/procfs/system/hardware.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "common/wire/writer.h"
#include "producer/probes/kernel/scan.h"

enum {
    INFO_CPU = 1,
    CPU_PROCESSOR = 1,
    CPU_FREQUENCY_KHZ = 2,
    CPU_CAPACITY = 3,
    CPU_ARM_IDENTIFIER = 4,
};

/* One field for each number in a file of the CPU's. */
static void put_numbers(const char *root, uint64_t cpu, const char *file, uint32_t field,
                        struct tw_bytes *out) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/sys/devices/system/cpu/cpu%u/%s", root, (unsigned)cpu, file);
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_scan_read_at(AT_FDCWD, path, SIZE_MAX, &text);
    for (struct tw_span rest = tw_scan_trim(tw_bytes_span(&text)); rest.size > 0;)
        tw_wire_put_varint(out, field, tw_scan_number(&rest));
}

static void put_arm_identifier(struct tw_span block, struct tw_bytes *out) {
    static const char *const keys_by_field[] = {
        NULL, "CPU implementer", "CPU architecture", "CPU variant", "CPU part", "CPU revision"};
    if (!tw_scan_value(block, keys_by_field[1]).data)
        return;
    const size_t identifier = tw_wire_begin(out, CPU_ARM_IDENTIFIER);
    for (uint32_t field = 1; field < TW_COUNT(keys_by_field); field++) {
        const struct tw_span value = tw_scan_value(block, keys_by_field[field]);
        char number[16]; /* some are in hexadecimal */
        snprintf(number, sizeof number, "%.*s", TW_SPAN_FORMAT(value));
        tw_wire_put_varint(out, field, strtoul(number, NULL, 0));
    }
    tw_wire_end(out, identifier);
}

static void put_cpu(const char *root, uint64_t cpu, struct tw_span block, struct tw_bytes *out) {
    const struct tw_span model = tw_scan_value(block, "model name");
    const size_t entry = tw_wire_begin(out, INFO_CPU);
    tw_wire_put_bytes(out, CPU_PROCESSOR, model.size ? model : tw_span_of_text("unknown"));
    put_numbers(root, cpu, "cpufreq/scaling_available_frequencies", CPU_FREQUENCY_KHZ, out);
    put_numbers(root, cpu, "cpu_capacity", CPU_CAPACITY, out);
    put_arm_identifier(block, out);
    tw_wire_end(out, entry);
}

/* Up to the next empty line. */
static struct tw_span take_block(struct tw_span *rest) {
    const uint8_t *const start = rest->data;
    while (tw_scan_line(rest).size > 0)
        continue;
    return tw_span_of(start, (size_t)(rest->data - start));
}

int tw_describe_cpus(const char *root, struct tw_bytes *out) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/cpuinfo", root);
    TW_AUTO_BYTES struct tw_bytes text = {0};
    const int rc = tw_scan_read_at(AT_FDCWD, path, SIZE_MAX, &text);
    uint64_t next_cpu = 0;
    for (struct tw_span rest = tw_bytes_span(&text); rest.size > 0;) {
        const struct tw_span block = take_block(&rest), number = tw_scan_value(block, "processor");
        /* An entry's place in the list is its CPU, so one that is offline has an entry too. */
        for (const uint64_t cpu = tw_scan_number_in(number); number.data && next_cpu <= cpu;
             next_cpu++)
            put_cpu(root, next_cpu, next_cpu == cpu ? block : (struct tw_span){0}, out);
    }
    return rc;
}

/* Two spaces come before the handlers' names, which may themselves hold single ones. */
static struct tw_span last_column(struct tw_span line) {
    size_t start = line.size;
    while (start >= 2 && memcmp(line.data + start - 2, "  ", 2) != 0)
        start--;
    return tw_span_of(line.data + start, line.size - start);
}

int tw_describe_interrupts(const char *root, struct tw_bytes *out) {
    enum {
        INFO_INTERRUPT = 1,
        INTERRUPT_NUMBER = 1,
        INTERRUPT_NAME = 2
    };
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/interrupts", root);
    TW_AUTO_BYTES struct tw_bytes text = {0};
    const int rc = tw_scan_read_at(AT_FDCWD, path, SIZE_MAX, &text);
    for (struct tw_span rest = tw_bytes_span(&text); rest.size > 0;) {
        const struct tw_span line = tw_scan_trim(tw_scan_line(&rest));
        if (line.size == 0 || !isdigit(line.data[0]))
            continue;
        const size_t entry = tw_wire_begin(out, INFO_INTERRUPT);
        tw_wire_put_varint(out, INTERRUPT_NUMBER, tw_scan_number_in(line));
        tw_wire_put_bytes(out, INTERRUPT_NAME, last_column(line));
        tw_wire_end(out, entry);
    }
    return rc;
}
