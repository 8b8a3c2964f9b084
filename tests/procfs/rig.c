#include "tests/procfs/rig.h"

#include <stdio.h>
#include <sys/stat.h>

#include "common/text/text.h"
#include "common/wire/reader.h"

void tw_build_file(const char *path, const char *text) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        mkdir(tw_text("%.*s", (int)(slash - path), path), 0700);
    tw_write_file(path, text);
}

/* Every message here begins with its first field, and no name does with those bytes. */
static bool is_message(struct tw_span bytes) {
    return bytes.size > 0 && (bytes.data[0] == TW_TAG(1, TW_WIRE_VARINT) ||
                              bytes.data[0] == TW_TAG(1, TW_WIRE_BYTES));
}

static void show(struct tw_bytes *out, struct tw_span message) {
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    const char *gap = "";
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); gap = " ") {
        tw_bytes_printf(out, "%s%u=", gap, field.number);
        if (field.type == TW_WIRE_VARINT) {
            tw_bytes_printf(out, "%lld", (long long)field.value);
        } else if (is_message(field.bytes)) {
            tw_bytes_printf(out, "{");
            show(out, field.bytes);
            tw_bytes_printf(out, "}");
        } else {
            tw_text_append_printable(out, field.bytes);
        }
    }
    ck_assert(!reader.is_malformed);
}

const char *tw_show(struct tw_span message) {
    struct tw_bytes out = {0};
    show(&out, message);
    return out.data ? tw_test_keep(out.data) : "";
}

const char *tw_show_entries(uint32_t packet_field, uint32_t list_field, int id) {
    size_t size;
    const char *const trace = tw_read_file("trace", &size);
    struct tw_bytes out = {0};
    struct tw_wire_reader packets = tw_wire_reader_of(tw_span_of(trace, size));
    for (struct tw_wire_field packet; tw_wire_next(&packets, &packet);) {
        struct tw_wire_reader list =
            tw_wire_reader_of(tw_wire_find(packet.bytes, packet_field).bytes);
        for (struct tw_wire_field entry; tw_wire_next(&list, &entry);)
            if (entry.number == list_field &&
                (!id || tw_wire_find(entry.bytes, 1).value == (uint64_t)id)) {
                show(&out, entry.bytes);
                tw_bytes_printf(&out, "\n");
            }
    }
    return out.data ? tw_test_keep(out.data) : "";
}

size_t tw_count_in(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}
