#include "tests/support/test.h"

#include <errno.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/bytes.h"
#include "common/ipc/socket.h"

enum {
    TEST_TIMEOUT_S = 600,
    LONG_TEST_TIMEOUT_S = 1200,
    DEFAULT_SEED = 20240229
};

static Suite *suite;
static char root[] = "/tmp/tracewire-test-XXXXXX";
static struct tw_bytes kept; /* pointers, so that the leak checker sees them as reachable */

void *tw_test_keep(void *memory) {
    tw_bytes_append(&kept, &memory, sizeof memory);
    return memory;
}

const char *tw_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    return tw_test_keep(text);
}

static void enter_fresh_folder(void) {
    char *folder = (char *)tw_text("%s/XXXXXX", root);
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
    setenv(TW_PRODUCER_SOCKET_VARIABLE, tw_text("%s/producer.sock", folder), 1);
    setenv(TW_CONSUMER_SOCKET_VARIABLE, tw_text("%s/consumer.sock", folder), 1);
    setenv("TRACEWIRE_STATE_DIR", tw_text("%s/state", folder), 1);
    setenv("PATH", tw_text("%s/bin:%s/test-bin:%s", TW_BUILD_DIR, TW_BUILD_DIR, getenv("PATH")), 1);
}

void tw_test_register(const TTest *test, int n_rows) {
    if (!suite)
        suite = suite_create(program_invocation_short_name);
    TCase *test_case = tcase_create(test->name);
    tcase_set_timeout(test_case, tw_test_is_long() ? LONG_TEST_TIMEOUT_S : TEST_TIMEOUT_S);
    tcase_add_checked_fixture(test_case, enter_fresh_folder, NULL);
    tcase_add_loop_test(test_case, test, 0, n_rows);
    suite_add_tcase(suite, test_case);
}

/* tests/run collects these lines. */
static void report_skip(const char *kind, const char *what) {
    printf("%s: %s/%s needs %s\n", kind, program_invocation_short_name, tcase_name(), what);
    fflush(stdout);
}

void tw_test_skip(const char *what) {
    report_skip("skipped", what);
    _exit(0);
}

void tw_test_skip_part(const char *what) {
    report_skip("partly skipped", what);
}

bool tw_test_is_long(void) {
    return getenv("TW_TEST_LONG");
}

unsigned tw_test_repetitions(unsigned full) {
    return tw_test_is_long() ? full : (full + 9) / 10;
}

uint64_t tw_test_seed(void) {
    const char *seed = getenv("TW_TEST_SEED");
    return seed ? strtoull(seed, NULL, 0) : DEFAULT_SEED;
}

const char *tw_read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "re");
    ck_assert_msg(file, "cannot open %s: %s", path, strerror(errno));
    struct tw_bytes content = {0};
    char block[65536];
    for (size_t got; (got = fread(block, 1, sizeof block, file)) > 0;)
        tw_bytes_append(&content, block, got);
    fclose(file);
    if (size)
        *size = content.size;
    tw_bytes_append(&content, "", 1);
    ck_assert(!content.failed);
    return tw_test_keep(content.data);
}

void tw_write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "we");
    ck_assert_msg(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

void tw_assert_contains(const char *text, const char *part, const char *file, int line) {
    ck_assert_msg(strstr(text, part), "%s:%d: no \"%s\" in:\n%.3000s", file, line, part, text);
}

void tw_test_pause(uint64_t began_ms, const char *condition, const char *file, int line) {
    if (tw_monotonic_ms() - began_ms > TW_TEST_PATIENCE_MS)
        ck_abort_msg("%s:%d: gave up waiting for %s", file, line, condition);
    usleep(2000);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

int main(void) {
    if (!suite || !mkdtemp(root))
        return EXIT_FAILURE;
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    if (getenv("TW_TEST_KEEP"))
        printf("kept %s\n", root);
    else
        nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
