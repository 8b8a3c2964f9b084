#include "tests/catalog/rig.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

static struct tw_embed *private_service;

sqlite3 *open_catalog(void) {
    sqlite3 *db;
    ck_assert_int_eq(sqlite3_open("state/catalog.db", &db), SQLITE_OK);
    sqlite3_busy_timeout(db, TW_TEST_PATIENCE_MS);
    return db;
}

static int add_row(void *context, int n_columns, char **values, char **names) {
    struct tw_bytes *text = context;
    (void)names;
    for (int i = 0; i < n_columns; i++)
        tw_bytes_printf(text, "%s%s", i ? "|" : text->size ? " " : "", values[i] ? values[i] : "");
    return 0;
}

const char *ask(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    sqlite3 *db = open_catalog();
    TW_AUTO_BYTES struct tw_bytes text = {0};
    ck_assert_msg(sqlite3_exec(db, sql, add_row, &text, NULL) == SQLITE_OK, "%s",
                  sqlite3_errmsg(db));
    sqlite3_close(db);
    sqlite3_free(sql);
    return tw_text("%.*s", TW_SPAN_FORMAT(tw_bytes_span(&text)));
}

void enter_private(void) {
    const struct tw_embed_options options = {sizeof options, .flags = TW_EMBED_CATALOG};
    ck_assert_int_eq(tw_embed_start(&private_service, &options, NULL, 0), 0);
}

void leave_private(void) {
    tw_embed_stop(private_service);
    private_service = NULL;
}

struct link *open_link(void) {
    return private_service
               ? link_adopt(tw_embed_connect_consumer(private_service), TW_PORT_CONSUMER)
               : consumer_open()->link;
}

struct tw_span call(enum tw_method method, struct tw_span request) {
    struct link *link = open_link();
    const struct tw_span response = link_collect(link, link_send(link, method, request, -1));
    link_close(link);
    return response;
}

const char *listed(struct tw_span request, uint32_t field) {
    const struct tw_span response = call(TW_RPC_LIST_SESSIONS, request);
    ck_assert_str_eq(text_in(response, 2), "");
    TW_AUTO_BYTES struct tw_bytes text = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(response);
    for (struct tw_wire_field session; tw_wire_next(&reader, &session);) {
        if (session.number != 1) /* such as write_error */
            continue;
        const struct tw_wire_field value = tw_wire_find(session.bytes, field);
        const char *gap = text.size ? " " : "";
        if (value.bytes.data)
            tw_bytes_printf(&text, "%s%.*s", gap, TW_SPAN_FORMAT(value.bytes));
        else
            tw_bytes_printf(&text, "%s%" PRIu64, gap, value.value);
    }
    return tw_text("%.*s", TW_SPAN_FORMAT(tw_bytes_span(&text)));
}

struct tw_span describe(int64_t id) {
    return call(TW_RPC_DESCRIBE_SESSION, number_field(1, (uint64_t)id));
}

const char *remove_session(int64_t id) {
    return text_in(call(TW_RPC_REMOVE_SESSION, number_field(1, (uint64_t)id)), 1);
}

struct stored read_stored(int64_t id, int64_t trace_id) {
    struct link *link = open_link();
    const struct tw_span request = JOIN(number_field(1, (uint64_t)id),
                                        trace_id ? number_field(2, (uint64_t)trace_id) : NOTHING);
    const uint64_t request_id = link_send(link, TW_RPC_READ_STORED_TRACE, request, -1);
    struct tw_bytes data = {0};
    struct reply reply;
    do { /* each reply is decoded alone, so only its last `data` counts */
        reply = link_wait(link, request_id);
        const struct tw_span piece = bytes_in(reply.result, 1);
        tw_bytes_append(&data, piece.data, piece.size);
    } while (reply.has_more);
    link_close(link);
    return (struct stored){tw_span_of(data.data ? tw_test_keep(data.data) : "", data.size),
                           text_in(reply.result, 2)};
}

void record_session(const char *name) {
    struct consumer consumer = {.link = open_link()};
    consumer_enable(&consumer, tw_text(ONE_BUFFER "unique_session_name: '%s'", name), -1);
    consumer_stop(&consumer);
    link_call(consumer.link, TW_RPC_FREE_BUFFERS, NOTHING);
    link_close(consumer.link);
}

struct tw_process start_daemon(const char *flags) {
    const struct tw_process daemon = tw_start_daemon(flags);
    call(TW_RPC_LIST_SESSIONS, number_field(1, 1));
    return daemon;
}

const char *plant_trace(uint64_t key, unsigned number, const char *kind, size_t padding,
                        unsigned age_s) {
    const char *folder = strcmp(kind, "open") == 0 ? "state/unfinished" : "state/traces";
    const char *path = tw_text("%s/%016" PRIx64 "-%06u-%s.pftrace", folder, key, number, kind);
    const struct tw_span record = bytes_field(1, packet_of(tw_text("%s%u", kind, number), padding));
    mkdir("state", 0700);
    mkdir(folder, 0700);
    FILE *file = fopen(path, "we");
    ck_assert_uint_eq(fwrite(record.data, 1, record.size, file), record.size);
    ck_assert_int_eq(fclose(file), 0);
    const struct timespec then = {.tv_sec = time(NULL) - age_s};
    ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
    return path;
}

const char *state_files(void) {
    return tw_run_ok("find state -type f -exec cksum {} + | sort");
}

void mount_small_state(void) {
    mkdir("state", 0700);
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", "state", "tmpfs", 0, "size=4m") < 0)
        tw_test_skip("root, to mount a file system");
    setenv("TRACEWIRE_RUNTIME_DIR", "runtime", 1);
}
