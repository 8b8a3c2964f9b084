/* The package installer and the .deb's removal, on a made-up system, and the count that ends
 * tests/run. */
#include "tests/support/process.h"

/* A PATH with only a shell, on which one package is installed and one program came from elsewhere.
 */
static void make_system(void) {
    tw_write_file("packages.txt", "# comment\n"
                                  "build installed module:absent\n"
                                  "build by-hand   program:bash # comment\n"
                                  "test  wanted    program:absent\n"
                                  "ci    unwanted  program:absent\n");
    tw_write_file("dpkg-query", "#!/bin/sh\n[ \"$3\" = installed ] && printf installed\n");
    tw_write_file("sudo", "#!/bin/sh\nexec \"$@\"\n");
    TW_ASSERT_STATUS(tw_run("cp '%s/deploy/install-packages' . && chmod +x dpkg-query sudo &&"
                            "for each in bash dirname env; do ln -s $(command -v $each); done",
                            TW_SOURCE_DIR),
                     0);
}

static void add_apt_get(int status) {
    tw_write_file("apt-get", tw_text("#!/bin/sh\necho \"$*\" >>apt.log\nexit %d\n", status));
    TW_ASSERT_STATUS(tw_run("chmod +x apt-get"), 0);
}

static struct tw_outcome install(const char *groups) {
    return tw_run("PATH=$PWD ./install-packages %s", groups);
}

TW_TEST(apt_is_left_alone_when_nothing_is_missing) {
    make_system();
    add_apt_get(0);
    TW_ASSERT_STATUS(install("build"), 0);
    ck_assert_int_ne(access("apt.log", F_OK), 0);
}

TW_TEST(only_what_the_groups_lack_is_installed) {
    make_system();
    add_apt_get(0);
    TW_ASSERT_STATUS(install("build test"), 0);
    TW_ASSERT_CONTAINS(tw_read_file("apt.log", NULL), "--no-install-recommends wanted\n");
}

TW_TEST(a_failed_installation_gives_the_command_to_run) {
    make_system();
    add_apt_get(100);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(install("test"), 1).err, "apt-get install wanted\n");
}

TW_TEST(without_apt_what_is_missing_is_named) {
    make_system();
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(install("build test"), 1).err,
                       "no apt-get:\n  wanted (program absent)\nInstall");
}

TW_TEST(a_misspelt_group_is_bad_usage) {
    make_system();
    TW_ASSERT_STATUS(install("tests"), 2);
}

TW_TEST(removal_stops_the_other_units_of_a_build_without_the_fleet) {
    tw_write_file("systemctl", "#!/bin/sh\ncase $* in *fleet*) exit 1 ;; esac\necho \"$*\"\n");
    TW_ASSERT_CONTAINS(
        tw_run_ok("chmod +x systemctl && sed s,/run/systemd/system,., "
                  "'%s/deploy/packaging/prerm' >prerm && PATH=$PWD /bin/sh prerm remove",
                  TW_SOURCE_DIR),
        "disable --now tracewired.service\n");
}

#define PROGRAM(output, verdict) "1/9 Testing: a\n" output "<end of output>\nTest " verdict ".\n"
#define SKIPPING                                                                                   \
    PROGRAM("skipped: a/b needs c\npartly skipped: a/d needs e\n"                                  \
            "100%: Checks: 3, Failures: 0, Errors: 0\n",                                           \
            "Passed")

static const struct {
    const char *log, *strict, *tally;
    int status;
} runs[] = {
    {PROGRAM("100%: Checks: 4, Failures: 0, Errors: 0\n", "Passed"), "ON",
     "4 passed, 0 failed, 0 skipped\n", 0},
    {SKIPPING, "OFF",
     "skipped: a/b needs c\npartly skipped: a/d needs e\n2 passed, 0 failed, 1 skipped\n", 0},
    {SKIPPING, "ON", "--strict allows no skip", 1},
    {SKIPPING PROGRAM("40%: Checks: 5, Failures: 2, Errors: 1\n", "Failed"), "OFF",
     "4 passed, 3 failed, 1 skipped\n", 1},
    {PROGRAM("Segmentation fault\n", "Failed"), "OFF", "0 passed, 1 failed, 0 skipped\n", 1},
};

TW_TEST_ROWS(the_tally_counts_tests_and_hides_no_skip_or_crash, TW_COUNT(runs)) {
    tw_write_file("log", runs[row].log);
    const struct tw_outcome outcome = tw_run("awk -v strict=%s -f '%s/tests/support/tally.awk' log",
                                             runs[row].strict, TW_SOURCE_DIR);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, runs[row].status).out, runs[row].tally);
}
