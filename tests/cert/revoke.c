/* `tracewire cert revoke` and `show`, with the openssl program as the judge of the list. */
#include "tests/support/process.h"

static void issue(const char *name, const char *folder) {
    tw_run_ok("(test -d ca || tracewire cert new-ca ca) && tracewire cert issue ca %s -o %s", name,
              folder);
}

static bool is_revoked(const char *folder) {
    const struct tw_outcome outcome =
        tw_run("openssl verify -x509_strict -crl_check_all -CRLfile ca/crl.pem -CAfile ca/ca.pem "
               "%s/cert.pem",
               folder);
    if (outcome.status != 0)
        TW_ASSERT_CONTAINS(outcome.err, "certificate revoked");
    return outcome.status != 0;
}

static const char *serial_of(const char *folder) {
    return tw_run_ok("openssl x509 -noout -serial -in %s/cert.pem | cut -d= -f2 | tr -d '\\n'",
                     folder);
}

TW_TEST(a_name_loses_every_certificate_so_far_and_can_have_a_new_one) {
    issue("laptop", "first");
    issue("laptop", "second");
    issue("laptop2", "other");
    TW_ASSERT_CONTAINS(tw_run("tracewire cert revoke ca laptop").err, "Revoked 2 certificates");
    issue("laptop", "third");
    ck_assert(is_revoked("first") && is_revoked("second"));
    ck_assert(!is_revoked("other") && !is_revoked("third"));
    tw_run_ok("cmp ca/crl.pem third/crl.pem");
}

TW_TEST(issuing_keeps_a_list_that_is_already_in_the_folder) {
    issue("lost", "lost");
    tw_run_ok("tracewire cert revoke ca lost && mkdir db1 && echo lists >db1/crl.pem");
    issue("db1", "db1");
    ck_assert_str_eq(tw_read_file("db1/crl.pem", NULL), "lists\n");
}

TW_TEST(a_serial_revokes_one_certificate_once) {
    issue("laptop", "old");
    issue("laptop", "new");
    tw_run_ok("tracewire cert revoke ca --serial $(echo %s | tr A-F a-f)", serial_of("old"));
    ck_assert(is_revoked("old") && !is_revoked("new"));

    const char *list = tw_read_file("ca/crl.pem", NULL);
    const struct tw_outcome again =
        tw_run("tracewire cert revoke ca --serial %s", serial_of("old"));
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(again, 0).err, "revoked already");
    ck_assert_str_eq(tw_read_file("ca/crl.pem", NULL), list);
}

TW_TEST(revocations_at_the_same_time_are_all_kept) {
    tw_run_ok("tracewire cert new-ca ca && for n in a b c d; do "
              "(tracewire cert issue ca $n -o $n && tracewire cert revoke ca $n) & done; wait");
    ck_assert(is_revoked("a") && is_revoked("b") && is_revoked("c") && is_revoked("d"));
    ck_assert_str_eq(tw_run_ok("openssl crl -noout -crlnumber -in ca/crl.pem"), "crlNumber=0x04\n");
    ck_assert_str_eq(tw_run_ok("openssl crl -noout -nextupdate -in ca/crl.pem | cut -d= -f2"),
                     tw_run_ok("openssl x509 -noout -enddate -in ca/ca.pem | cut -d= -f2"));
}

TW_TEST(an_unknown_name_is_a_failure) {
    issue("laptop", "laptop");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire cert revoke ca lapt"), 1).err,
                       "issued nothing with the name 'lapt'");
    tw_run_ok("test ! -e ca/crl.pem");
}

TW_TEST(a_damaged_or_foreign_list_is_never_replaced) {
    issue("a", "a");
    tw_run_ok("tracewire cert revoke ca a && mv ca foreign");
    issue("b", "b");
    tw_run_ok("cp foreign/crl.pem ca");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire cert revoke ca b"), 1).err,
                       "not this authority's revocation list");
    tw_write_file("ca/crl.pem", "damaged");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire cert revoke ca b"), 1).err,
                       "holds no revocation list");
    ck_assert_str_eq(tw_read_file("ca/crl.pem", NULL), "damaged");
}

TW_TEST(show_tells_what_each_certificate_may_do_and_whether_it_still_can) {
    issue("lost", "lost");
    tw_run_ok("tracewire cert issue ca db1 -o db1 --host db1 --host 192.0.2.7 && "
              "tracewire cert issue ca guest -o guest --role viewer --valid-for 1ms && "
              "tracewire cert revoke ca lost");
    ck_assert_str_eq(
        tw_run_ok("tracewire cert show ca | awk 'NR > 1 {print $1, $2, $3, $4}' | sort"),
        "db1 - db1,192.0.2.7 valid\nguest viewer - expired\nlost recorder - revoked\n");
    const char *end = tw_run_ok("date -u +%%FT%%TZ -d \"$(openssl x509 -noout -enddate "
                                "-in db1/cert.pem | cut -d= -f2)\" | tr -d '\\n'");
    ck_assert_str_eq(tw_run_ok("tracewire cert show db1 --json | tr -d ' \\n'"),
                     tw_text("[{\"name\":\"db1\",\"role\":null,\"hosts\":[\"db1\",\"192.0.2.7\"],"
                             "\"state\":\"valid\",\"expires\":\"%s\",\"serial\":\"%s\"}]",
                             end, serial_of("db1")));
}

TW_TEST(a_new_authority_shows_an_empty_list) {
    ck_assert_str_eq(tw_run_ok("tracewire cert new-ca ca && tracewire cert show ca --json"),
                     "[]\n");
}
