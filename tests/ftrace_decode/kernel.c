#include "tests/ftrace_decode/kernel.h"

enum {
    MAX_EVENTS = 64,
    MAX_FIELDS = 12,
    COMMON_BYTES = 8,
    MAX_SHORT_RECORD_BYTES = 28 * 4,
};

struct field {
    size_t offset, item_bytes;
    bool is_text, is_dynamic, is_relative, is_flexible;
};

static struct event {
    size_t size, n_fields;
    struct field fields[MAX_FIELDS];
} events[MAX_EVENTS];

struct tw_ftrace_formats *tw_formats;
struct tw_bytes tw_pages;

static int n_events;
static size_t word_size, page_size, page_at, n_used;
static uint64_t commit_flags;

void tw_kernel_boot(unsigned word_bytes, size_t page_bytes) {
    word_size = word_bytes;
    page_size = page_bytes;
    const char *header = tw_text("\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
                                 "\tfield: local_t commit;\toffset:8;\tsize:%u;\tsigned:1;\n"
                                 "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
                                 "\tfield: char data;\toffset:%u;\tsize:%zu;\tsigned:0;\n",
                                 word_bytes, 8 + word_bytes, page_bytes - 8 - word_bytes);
    ck_assert_int_eq(tw_ftrace_formats_new(&tw_formats, header, NULL), 0);
    ck_assert_uint_eq(tw_ftrace_formats_page_bytes(tw_formats), page_bytes);
}

static size_t item_bytes_of(const char *declaration) {
    if (strchr(declaration, '*') || strstr(declaration, "long "))
        return word_size == 4 ? 4 : 8;
    if (strstr(declaration, "u64"))
        return 8;
    if (strstr(declaration, "short "))
        return 2;
    const bool is_byte =
        strstr(declaration, "char") || strstr(declaration, "u8") || strstr(declaration, "bool ");
    return is_byte ? 1 : 4;
}

static void declare(struct event *event, const char *declaration, struct tw_bytes *format) {
    const char *bracket = strchr(declaration, '[');
    struct field field = {.item_bytes = item_bytes_of(declaration),
                          .is_text = bracket && strstr(declaration, "char"),
                          .is_dynamic = strstr(declaration, "_loc "),
                          .is_relative = strstr(declaration, "__rel_loc ")};
    const size_t n_items = bracket ? strtoul(bracket + 1, NULL, 10) : 1;
    const size_t size = field.is_dynamic ? 4 : n_items * field.item_bytes;
    const size_t alignment = field.is_dynamic ? 4 : field.item_bytes;
    field.is_flexible = size == 0;
    field.offset = (event->size + alignment - 1) / alignment * alignment;
    event->size = field.offset + size;
    event->fields[event->n_fields++] = field;
    tw_bytes_printf(format, "\tfield:%s;\toffset:%zu;\tsize:%zu;\tsigned:%d;\n", declaration,
                    field.offset, size, strchr("ilps", *declaration) != NULL);
}

int tw_kernel_define(const char *group, const char *name, const char *fields) {
    const int id = ++n_events;
    ck_assert_int_lt(id, MAX_EVENTS);
    events[id].size = COMMON_BYTES;
    TW_AUTO_BYTES struct tw_bytes format = {0};
    tw_bytes_printf(&format,
                    "name: %s\nID: %d\nformat:\n"
                    "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
                    "\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n"
                    "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n",
                    name, id);
    for (char *rest = tw_test_keep(strdup(fields)); rest;)
        declare(&events[id], strsep(&rest, ";"), &format);
    tw_bytes_printf(&format, "\nprint fmt: \"%%s\", ({ beyond libtraceevent\n");
    struct tw_error error = {0};
    ck_assert_msg(tw_ftrace_formats_add(tw_formats, group, (char *)format.data, &error) == id, "%s",
                  error.text);
    return id;
}

int tw_kernel_define_switch(void) {
    return tw_kernel_define("sched", "sched_switch",
                            "char prev_comm[16];pid_t prev_pid;int prev_prio;long prev_state;"
                            "char next_comm[16];pid_t next_pid;int next_prio");
}

int tw_kernel_define_waking(void) {
    return tw_kernel_define("sched", "sched_waking",
                            "char comm[16];pid_t pid;int prio;int target_cpu");
}

static void store(uint8_t *at, size_t size, uint64_t value) {
    const size_t skipped = BYTE_ORDER == BIG_ENDIAN ? sizeof value - size : 0;
    memcpy(at, (const uint8_t *)&value + skipped, size);
}

static void commit(const void *data, size_t size) {
    ck_assert_uint_le(8 + word_size + n_used + size, page_size);
    memcpy(tw_pages.data + page_at + 8 + word_size + n_used, data, size);
    n_used += size;
    store(tw_pages.data + page_at + 8, word_size, n_used | commit_flags);
}

/* What lies past the committed data is stale, not zero. */
void tw_kernel_page(uint64_t time_ns) {
    uint8_t *page = tw_bytes_reserve(&tw_pages, page_size);
    memset(page, 0x41, page_size);
    store(page, 8, time_ns);
    store(page + 8, word_size, 0);
    page_at = tw_pages.size;
    tw_pages.size += page_size;
    n_used = commit_flags = 0;
}

/* The kernel adds its flags as an int, so they extend through a long's upper half. */
void tw_kernel_page_after_loss(uint64_t time_ns) {
    tw_kernel_page(time_ns);
    commit_flags = UINT64_C(0xffffffffc0000000);
    commit("", 0);
}

void tw_kernel_word(uint32_t word) {
    commit(&word, sizeof word);
}

void tw_kernel_entry(uint32_t type, uint32_t delta_ns) {
    tw_kernel_word(BYTE_ORDER == BIG_ENDIAN ? type << 27 | delta_ns : delta_ns << 5 | type);
}

/* Returns the size of what it stored. */
static size_t store_value(uint8_t *at, const struct field *field, char *value) {
    if (field->is_text)
        return (size_t)(stpcpy((char *)at, value) + 1 - (char *)at);
    size_t size = 0;
    for (; value; size += field->item_bytes)
        store(at + size, field->item_bytes, strtoull(strsep(&value, " "), NULL, 0));
    return size;
}

void tw_kernel_event(int id, uint32_t delta_ns, int32_t tid, const char *values) {
    uint8_t record[1024] = {0};
    store(record, 2, (uint64_t)id);
    record[2] = 1;
    store(record + 4, 4, (uint64_t)tid);
    size_t size = events[id].size;
    TW_AUTO_FREE char *copy = strdup(values);
    char *rest = copy;
    for (const struct field *field = events[id].fields; rest; field++) {
        const size_t at = field->is_dynamic ? size : field->offset;
        const size_t length = store_value(record + at, field, strsep(&rest, ";"));
        if (field->is_dynamic)
            store(record + field->offset, 4,
                  length << 16 | (field->is_relative ? at - field->offset - 4 : at));
        if (field->is_dynamic || field->is_flexible)
            size += length;
    }
    size = (size + 3) / 4 * 4;
    tw_kernel_entry(size > MAX_SHORT_RECORD_BYTES ? 0 : (uint32_t)size / 4, delta_ns);
    if (size > MAX_SHORT_RECORD_BYTES)
        tw_kernel_word((uint32_t)size + 4);
    commit(record, size);
}
