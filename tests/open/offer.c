/* `tracewire open`, with a script for a browser and plain requests for Perfetto's UI. */
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "common/base/bytes.h"
#include "tests/support/process.h"

#define UI "https://ui.perfetto.dev"
#define PACKET "\x0a\x02\x40\x01" /* with a timestamp */
#define TRACE PACKET PACKET
#define NO_DESKTOP "env -u BROWSER -u DISPLAY -u WAYLAND_DISPLAY"

struct offer {
    struct tw_process process;
    uint16_t port;
    const char *path;
};

static struct offer start(const char *variables, const char *arguments) {
    const struct tw_process process =
        tw_spawn("exec " NO_DESKTOP " %s tracewire open --port 0 %s", variables, arguments);
    TW_WAIT_UNTIL(tw_has_printed(process, "&rpc_port="));
    static const char opening[] = UI "/#!/?url=http://127.0.0.1:";
    const char *address = tw_read_file(process.out_path, NULL);
    ck_assert_int_eq(strncmp(address, opening, strlen(opening)), 0);
    char *path;
    const uint16_t port = (uint16_t)strtoul(address + strlen(opening), &path, 10);
    return (struct offer){process, port, tw_text("%.*s", (int)strcspn(path, "&"), path)};
}

static int send_request(struct offer offer, const char *method, const char *path,
                        const char *origin) {
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(offer.port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(connect(fd, (const struct sockaddr *)&address, sizeof address), 0);
    dprintf(fd, "%s %s HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n%s\r\n", method, path,
            origin ? tw_text("Origin: %s\r\n", origin) : "");
    return fd;
}

static const char *ask(struct offer offer, const char *method, const char *path,
                       const char *origin) {
    TW_AUTO_CLOSE int fd = send_request(offer, method, path, origin);
    struct tw_bytes reply = {0};
    char piece[65536];
    for (ssize_t size; (size = read(fd, piece, sizeof piece)) > 0;)
        tw_bytes_append(&reply, piece, (size_t)size);
    tw_bytes_append(&reply, "", 1);
    return tw_test_keep(reply.data);
}

static void expect_last_fetch(struct offer offer, const char *file) {
    const char *reply = ask(offer, "GET", offer.path, UI);
    ck_assert(strstr(reply, "Access-Control-Allow-Origin: " UI "\r\n"));
    ck_assert(strcmp(strstr(reply, "\r\n\r\n") + 4, tw_read_file(file, NULL)) == 0);
    TW_ASSERT_STATUS(tw_wait(offer.process), 0);
}

TW_TEST(only_the_ui_gets_the_trace_and_only_at_its_secret_address) {
    tw_write_file("trace", TRACE);
    tw_run_ok("seq 200000 >>trace");
    const struct offer offer = start("", "trace");
    TW_ASSERT_CONTAINS(tw_read_file("/proc/net/tcp", NULL),
                       tw_text("%08X:%04X 00000000:0000 0A", htonl(INADDR_LOOPBACK), offer.port));
    const char *const strangers[] = {NULL, "null", "http://ui.perfetto.dev", (UI ".example")};
    for (size_t i = 0; i < TW_COUNT(strangers); i++) {
        const char *reply = ask(offer, "GET", offer.path, strangers[i]);
        TW_ASSERT_CONTAINS(reply, "HTTP/1.1 403");
        ck_assert_ptr_null(strstr(reply, "Access-Control"));
    }
    TW_ASSERT_CONTAINS(ask(offer, "GET", "/trace", UI), "HTTP/1.1 404");
    TW_ASSERT_CONTAINS(ask(offer, "POST", "/status", UI), "HTTP/1.1 404");
    TW_ASSERT_CONTAINS(ask(offer, "HEAD", offer.path, UI), "HTTP/1.1 405");
    TW_ASSERT_CONTAINS(ask(offer, "OPTIONS", offer.path, UI), "Allow-Private-Network: true");
    expect_last_fetch(offer, "trace");

    const struct offer next = start("", "trace");
    ck_assert_str_ne(next.path, offer.path);
    expect_last_fetch(next, "trace");
}

static bool starts_sending(struct offer offer) {
    TW_AUTO_CLOSE int fd = send_request(offer, "GET", offer.path, UI);
    char status[sizeof "HTTP/1.1 200"] = "";
    recv(fd, status, sizeof status - 1, MSG_WAITALL);
    return strcmp(status, "HTTP/1.1 200") == 0;
}

TW_TEST(a_transfer_that_breaks_off_does_not_count) {
    tw_write_file("trace", TRACE);
    tw_run_ok("truncate -s 1G trace"); /* more than any socket buffers */
    const struct offer offer = start("", "trace");
    int fd = send_request(offer, "GET", offer.path, UI);
    ck_assert_int_eq(read(fd, &(char){0}, 1), 1);
    TW_ASSERT_CONTAINS(ask(offer, "GET", offer.path, UI), "HTTP/1.1 409");
    close(fd);
    TW_WAIT_UNTIL(starts_sending(offer));
}

TW_TEST_ROWS(the_browser_gets_the_address_as_one_word, 2) {
    tw_write_file("xdg-open", "#!/bin/sh\nfor last; do :; done\necho \"$last\" >a && mv a seen\n");
    tw_run_ok("chmod +x xdg-open");
    tw_write_file("a b&$(c)#.pftrace", TRACE);
    const struct offer offer =
        start(row == 0 ? "BROWSER='./xdg-open --new-tab'" : "DISPLAY=none PATH=\"$PWD:$PATH\"",
              "'./a b&$(c)#.pftrace'");
    TW_WAIT_UNTIL(access("seen", F_OK) == 0);
    ck_assert_str_eq(tw_read_file("seen", NULL), tw_read_file(offer.process.out_path, NULL));
    ck_assert_str_eq(strrchr(offer.path, '/'), "/a_b___c__.pftrace");
    expect_last_fetch(offer, "a b&$(c)#.pftrace");
}

TW_TEST(the_offer_stands_when_the_browser_fails) {
    tw_write_file("trace", TRACE);
    const struct offer offer = start("BROWSER=./missing", "trace");
    TW_WAIT_UNTIL(tw_has_printed(offer.process, "the browser did not start"));
    expect_last_fetch(offer, "trace");
}

static void expect_failure(const char *arguments, int status, const char *message) {
    const struct tw_outcome outcome = tw_run(NO_DESKTOP " tracewire open %s", arguments);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, status).err, message);
}

TW_TEST(failures_name_their_cause) {
    tw_write_file("trace", TRACE);
    tw_write_file("empty", "");
    expect_failure("--port 0 missing", 1, "cannot open missing");
    expect_failure("--port 0 empty", 1, "empty is empty");
    expect_failure("--port 0 .", 1, "not a regular file");
    expect_failure("--port 65536 trace", 2, "0 to 65535");
    expect_failure("--port 0 --timeout 1ms trace", 1, "did not fetch the trace");

    const struct offer offer = start("BROWSER=true", "--no-browser trace");
    ck_assert(tw_has_printed(offer.process, "Open this address in a browser"));
    expect_failure(tw_text("--port %u trace", offer.port), 1, "end the other `tracewire open`");
    expect_last_fetch(offer, "trace");
}

TW_TEST(a_file_of_another_format_is_offered_with_a_warning) {
    static const struct {
        const char *maker;
        bool is_known;
    } files[] = {
        {"cat packet", true},
        {"cat packet packet | gzip", true},
        {"echo ' {\"traceEvents\": []}'", true},
        {"echo '{\"traceEvents\": []}' | gzip", false},
        {"echo '# tracer: nop'", false},
        {"cat config", false},
    };
    tw_write_file("packet", PACKET);
    tw_write_file("config", "\x0a\x02\x08\x40\x12\x01x");
    for (size_t i = 0; i < TW_COUNT(files); i++) {
        tw_run_ok("%s >file", files[i].maker);
        const struct offer offer = start("", "file");
        ck_assert(tw_has_printed(offer.process, "may not know its format") != files[i].is_known);
        expect_last_fetch(offer, "file");
    }
}
