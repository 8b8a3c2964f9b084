#include "tests/faults/sweep.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/base/bytes.h"
#include "common/base/random.h"
#include "common/ipc/socket.h"
#include "common/system/folders.h"

enum {
    HANG_S = 30,
    FEWEST_DESCRIPTORS = 3,
};

/* The calls at whose failure libuv aborts, by its design. Nothing else may. */
static const char *const fatal_to_libuv[] = {
    "realloc",   /* of its table of watchers, when a higher descriptor is first watched */
    "epoll_ctl", /* to add a watcher, as the loop is about to poll */
    "pipe2",     /* for its signal lock, once; the service first checks that descriptors are free */
};

struct script *script;

static struct {
    scenario *play;
    struct tw_bytes faults;
    struct holdings usual;
} sweep;

static struct fault *faults(void) {
    return (struct fault *)sweep.faults.data;
}

static size_t n_faults(void) {
    return sweep.faults.size / sizeof(struct fault);
}

static void add_fault(struct fault fault) {
    tw_bytes_append(&sweep.faults, &fault, sizeof fault);
}

/* ---- One run ---- */

bool has_fault_struck(void) {
    return script->failed_call[0] || script->fault.max_descriptors > 0;
}

static bool is_excused(void) {
    for (size_t i = 0; i < TW_COUNT(fatal_to_libuv); i++)
        if (strcmp(script->failed_call, fatal_to_libuv[i]) == 0)
            return strncmp(script->aborted_by, "libuv.", strlen("libuv.")) == 0;
    return false;
}

struct tw_outcome judge(struct tw_process process) {
    const struct tw_outcome outcome = tw_wait(process);
    if (outcome.status == 128 + SIGABRT && is_excused())
        _exit(EXIT_SUCCESS);
    ck_assert_msg(outcome.status < 128, "signal %d %s\n%.1000s", outcome.status - 128,
                  script->aborted_by, outcome.err);
    if (!has_fault_struck())
        return TW_ASSERT_STATUS(outcome, 0);
    ck_assert_msg(outcome.status == 0 || outcome.err[0], "status %d, and no word", outcome.status);
    if (outcome.status != 0 && script->fault.max_descriptors > 0)
        ck_assert_msg(strstr(outcome.err, "raise the"), "no remedy in: %s", outcome.err);
    const struct holdings held = script->at_exit;
    ck_assert_msg(held.n_descriptors <= sweep.usual.n_descriptors &&
                      held.mapped_bytes <= sweep.usual.mapped_bytes,
                  "leaked %" PRId64 " descriptors and %" PRId64 " mapped bytes\n%.1000s",
                  held.n_descriptors - sweep.usual.n_descriptors,
                  held.mapped_bytes - sweep.usual.mapped_bytes, outcome.err);
    return outcome;
}

void assert_accounted_for(const char *trace, uint64_t n_written) {
    const struct tw_reported report = tw_run_report(trace);
    const bool admits_loss = json_array_size(json_object_get(report.json, "losses")) > 0 ||
                             json_array_size(json_object_get(report.json, "notices")) > 0;
    ck_assert_msg(report.events == n_written ||
                      (has_fault_struck() && admits_loss && report.events < n_written),
                  "%s has %" PRIu64 " of %" PRIu64 " events", trace, report.events, n_written);
}

static struct script *map_script(const char *folder) {
    TW_AUTO_CLOSE int fd = open(tw_text("%s/script", folder), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    ck_assert(ftruncate(fd, sizeof *script) == 0);
    struct script *mapped = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    ck_assert(mapped != MAP_FAILED);
    return mapped;
}

static void play_one(int index) {
    const char *folder = tw_text("%s/%d", (char *)tw_test_keep(getcwd(NULL, 0)), index);
    ck_assert(tw_make_folder(folder) == 0 && chdir(folder) == 0);
    setenv(TW_PRODUCER_SOCKET_VARIABLE, tw_text("%s/producer.sock", folder), 1);
    setenv(TW_CONSUMER_SOCKET_VARIABLE, tw_text("%s/consumer.sock", folder), 1);
    setenv(TW_STATE_VARIABLE, tw_text("%s/state", folder), 1);
    setenv("TMPDIR", folder, 1);
    setenv("TW_FAULTS_ENVIRONMENT",
           "LD_PRELOAD=" TW_INJECTOR " " SCRIPT_VARIABLE "=script "
           "ASAN_OPTIONS=verify_asan_link_order=0",
           1);
    script = map_script(".");
    script->fault = faults()[index];
    sweep.play();
}

/* ---- Many runs ---- */

static void describe_failure(int index, TestResult *result) {
    const struct script *played = map_script(tw_text("%d", index));
    printf("run %d, ", index);
    if (played->fault.max_descriptors > 0)
        printf("with %u descriptors", played->fault.max_descriptors);
    else if (played->failed_call[0])
        printf("failing %s number %u", played->failed_call, played->fault.ordinal + 1);
    else
        printf("with no fault");
    printf(": %s\n", tr_msg(result));
    for (size_t i = 0; i < MAX_FRAMES && played->frames[i].module[0]; i++)
        printf("    %s", tw_run("addr2line -fsp -e '" TW_BUILD_DIR "/%s' %" PRIx64,
                                played->frames[i].module, played->frames[i].offset)
                             .out);
    fflush(stdout);
}

static bool passes(int index) {
    static const TTest test = {"run", play_one, __FILE__, __LINE__};
    TCase *runs = tcase_create("runs");
    tcase_set_timeout(runs, HANG_S);
    tcase_add_loop_test(runs, &test, index, index + 1);
    Suite *suite = suite_create("sweep");
    suite_add_tcase(suite, runs);
    SRunner *runner = srunner_create(suite);
    srunner_run(runner, "sweep", "runs", CK_SILENT);

    TW_AUTO_FREE TestResult **results = srunner_results(runner);
    const bool has_passed = tr_rtype(results[0]) == CK_PASS;
    if (!has_passed)
        describe_failure(index, results[0]);
    srunner_free(runner);
    return has_passed;
}

void play_without_fault(scenario *play) {
    /* A runner passes these on to the handler that it found, which must not be another runner's. */
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    sweep.play = play;
    add_fault((struct fault){0});
    ck_assert_msg(passes(0), "the scenario goes wrong without a fault");
}

static const struct script *take_census(scenario *play) {
    play_without_fault(play);
    const struct script *census = map_script("0");
    sweep.usual = census->at_exit;
    return census;
}

static void play_sample(unsigned n_sampled) {
    uint64_t random = tw_test_seed();
    const size_t n_kept = getenv("TW_TEST_LONG") ? n_faults() : TW_MIN(1 + n_sampled, n_faults());
    for (size_t i = 1; i < n_kept; i++) {
        struct fault *other = &faults()[i + tw_random_below(&random, n_faults() - i)];
        const struct fault chosen = *other;
        *other = faults()[i];
        faults()[i] = chosen;
    }
    sweep.faults.size = n_kept * sizeof(struct fault);
    size_t n_failed = 0;
    for (size_t i = 1; i < n_kept; i++)
        n_failed += !passes((int)i);
    ck_assert_msg(n_failed == 0, "%zu of %zu runs went wrong", n_failed, n_kept - 1);
}

static size_t count_struck(void) {
    size_t count = 0;
    for (size_t i = 1; i < n_faults(); i++) {
        struct script *played = map_script(tw_text("%zu", i));
        count += played->failed_call[0] != '\0';
        munmap(played, sizeof *played);
    }
    return count;
}

static void add_faults_at(const struct site *site, uint64_t *random) {
    const uint32_t n_calls = site->n_calls;
    if (n_calls > 0)
        add_fault((struct fault){.site = site->id});
    if (n_calls > 1)
        add_fault((struct fault){.site = site->id,
                                 .ordinal = 1 + (uint32_t)tw_random_below(random, n_calls - 1)});
}

void sweep_calls(scenario *play, unsigned n_sampled) {
    const struct script *census = take_census(play);
    uint64_t random = tw_test_seed();
    size_t n_sites = 0, n_calls = 0;
    for (const struct site *site = census->sites; site < census->sites + MAX_SITES; site++) {
        n_sites += site->n_calls > 0;
        n_calls += site->n_calls;
        add_faults_at(site, &random);
    }
    printf("%zu calls at %zu sites\n", n_calls, n_sites);
    fflush(stdout);
    play_sample(n_sampled);
    /* A few calls depend on timing, and do not come again. */
    const size_t n_struck = count_struck();
    printf("%zu of %zu faults struck\n", n_struck, n_faults() - 1);
    fflush(stdout);
    ck_assert_uint_gt(n_struck, 0);
}

void sweep_descriptors(scenario *play, unsigned n_sampled) {
    const uint32_t n_needed = (uint32_t)take_census(play)->most_descriptors;
    for (uint32_t limit = FEWEST_DESCRIPTORS; limit <= n_needed + 1; limit++)
        add_fault((struct fault){.max_descriptors = limit});
    play_sample(n_sampled);
}
