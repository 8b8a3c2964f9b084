/* `tracewire cert new-ca` and `issue`, with the openssl program as the judge of what they write. */
#include "tests/support/process.h"

static void make_authority(void) {
    tw_run_ok("tracewire cert new-ca ca");
}

static bool verifies(const char *folder, const char *flags) {
    return tw_run("openssl verify -x509_strict -auth_level 3 -CAfile %s/ca.pem %s %s/cert.pem",
                  folder, flags, folder)
               .status == 0;
}

static const char *snapshot(void) {
    return tw_run_ok("find ca out -type f -exec cksum {} + | sort");
}

TW_TEST_ROWS(keys_are_private_whatever_the_umask, 2) {
    tw_run_ok("umask %s && tracewire cert new-ca ca && tracewire cert issue ca a -o deep/er/a/",
              row ? "077" : "000");
    ck_assert_str_eq(tw_run_ok("LC_ALL=C; stat -c '%%a %%n' ca ca/*.pem deep/er/a deep/er/a/*"),
                     "700 ca\n600 ca/ca-key.pem\n644 ca/ca.pem\n700 deep/er/a\n"
                     "644 deep/er/a/ca.pem\n644 deep/er/a/cert.pem\n600 deep/er/a/key.pem\n");
    ck_assert_str_eq(tw_run_ok("openssl pkey -pubout -in deep/er/a/key.pem"),
                     tw_run_ok("openssl x509 -noout -pubkey -in deep/er/a/cert.pem"));
}

static const struct {
    const char *flags;
    const char *subject;
    bool is_consumer;
    bool is_daemon;
} sides[] = {
    {"", "OU = tracewire-recorder, CN = db1", true, false},
    {"--role viewer", "OU = tracewire-viewer, CN = db1", true, false},
    {"--host db1", "CN = db1", false, true},
    {"--host db1 --role admin", "OU = tracewire-admin, CN = db1", true, true},
};

TW_TEST_ROWS(a_certificate_serves_only_the_side_it_was_asked_for, TW_COUNT(sides)) {
    make_authority();
    tw_run_ok("tracewire cert issue ca db1 -o out %s", sides[row].flags);
    ck_assert_str_eq(tw_run_ok("openssl x509 -noout -subject -nameopt oneline -in out/cert.pem"),
                     tw_text("subject=%s\n", sides[row].subject));
    ck_assert(verifies("out", "-purpose sslclient") == sides[row].is_consumer);
    ck_assert(verifies("out", "-purpose sslserver -verify_hostname db1") == sides[row].is_daemon);
    TW_ASSERT_CONTAINS(tw_run_ok("openssl x509 -noout -ext basicConstraints -in out/cert.pem"),
                       "CA:FALSE");
}

TW_TEST(hosts_are_names_or_addresses_as_people_write_them) {
    make_authority();
    tw_run_ok("tracewire cert issue ca db1 -o out --host 'db1.example.com., 192.0.2.7' "
              "--host '[2001:db8::7]' --host ::1 --host '*.lab.example.com'");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire cert show out"),
                       " db1.example.com,192.0.2.7,2001:db8::7,::1,*.lab.example.com ");
    ck_assert(verifies("out", "-verify_hostname DB1.example.com -verify_ip 192.0.2.7"));
    ck_assert(verifies("out", "-verify_hostname a.lab.example.com -verify_ip 2001:db8::7"));
    ck_assert(!verifies("out", "-verify_hostname db1"));
    ck_assert(!verifies("out", "-verify_ip 192.0.2.8"));
}

TW_TEST(a_name_stays_text_and_cannot_carry_a_role) {
    make_authority();
    tw_run_ok("tracewire cert issue ca '../é/OU=tracewire-admin' -o out --role viewer");
    ck_assert_str_eq(
        tw_run_ok("openssl x509 -noout -subject -nameopt sep_multiline,utf8 -in out/cert.pem"),
        "subject=\n    OU=tracewire-viewer\n    CN=../é/OU=tracewire-admin\n");
}

static const struct {
    const char *arguments;
    const char *message;
} misuses[] = {
    {"", "say what to do"},
    {"sign", "new-ca, issue, revoke or show"},
    {"new-ca", "name the folder"},
    {"new-ca out more", "unexpected argument 'more'"},
    {"issue ca -o out", "then a name"},
    {"issue ca a", "with -o"},
    {"issue ca '' -o out", "cannot be a name"},
    {"issue ca 'a ' -o out", "cannot be a name"},
    {"issue ca \"$(printf 'a\\033[2J')\" -o out", "'a\\x1b[2J' cannot be a name"},
    {"issue ca $(printf %065d 0) -o out", "1 to 64"},
    {"issue ca a -o out --role root", "viewer, recorder or admin"},
    {"issue ca a -o out --role viewer --role admin", "one --role"},
    {"issue ca a -o out --host db1:7000", "without the port"},
    {"issue ca a -o out --host '[::1]:7000'", "without the port"},
    {"issue ca a -o out --host 192.0.2.256", "neither a host name nor"},
    {"issue ca a -o out --host a..b", "neither a host name nor"},
    {"issue ca a -o out --host a,", "neither a host name nor"},
    {"issue ca a -o out --host '*.com'", "neither a host name nor"},
    {"issue ca a -o out --host 0.0.0.0", "to listen on"},
    {"issue ca a -o out --valid-for 30", "not a duration"},
    {"issue ca a -o out --valid-for 99999d", "36500d at most"},
    {"revoke ca", "a name or --serial"},
    {"revoke ca a b", "one name"},
    {"show", "name the folder"},
};

TW_TEST(bad_usage_is_explained_and_writes_nothing) {
    make_authority();
    for (size_t i = 0; i < TW_COUNT(misuses); i++) {
        const struct tw_outcome outcome = tw_run("tracewire cert %s", misuses[i].arguments);
        TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 2).err, misuses[i].message);
    }
    tw_run_ok("test ! -e out && test ! -e ca/issued");
}

static const struct {
    const char *preparation;
    const char *arguments;
    const char *message;
} failures[] = {
    {"true", "new-ca ca", "ca/ca-key.pem exists"},
    {"cp ca/ca.pem out", "new-ca out", "out/ca.pem exists"},
    {"tracewire cert issue ca a -o out", "issue ca a -o out", "out/key.pem exists"},
    {"echo mine >out/cert.pem", "issue ca a -o out", "out/cert.pem exists"},
    {"ln -s elsewhere out/key.pem", "issue ca a -o out", "out/key.pem exists"},
    {"tracewire cert new-ca out", "issue ca a -o out", "out/ca.pem exists"},
    {"touch out/file", "issue ca a -o out/file", "Not a directory"},
    {"true", "issue missing a -o out", "cannot open the authority missing"},
    {"tracewire cert issue ca a -o out", "issue out b -o out/b", "out is not an authority"},
    {"echo >ca/ca.pem", "issue ca a -o out", "ca/ca.pem holds no certificate"},
    {"echo >ca/ca-key.pem", "issue ca a -o out", "ca/ca-key.pem holds no key"},
    {"tracewire cert new-ca b && cp b/ca.pem ca", "issue ca a -o out", "not the key of ca.pem"},
    {"tracewire cert new-ca ca/old --valid-for 1ms", "issue ca/old a -o out", "authority expired"},
};

TW_TEST_ROWS(a_failure_changes_no_file, TW_COUNT(failures)) {
    tw_run_ok("tracewire cert new-ca ca && mkdir out && %s", failures[row].preparation);
    const char *before = snapshot();
    TW_ASSERT_CONTAINS(
        TW_ASSERT_STATUS(tw_run("tracewire cert %s", failures[row].arguments), 1).err,
        failures[row].message);
    ck_assert_str_eq(snapshot(), before);
}

TW_TEST(of_commands_that_race_for_a_folder_one_wins_it_whole) {
    ck_assert_str_eq(tw_run_ok("for i in 1 2 3 4; do tracewire cert new-ca ca && echo won & done; "
                               "wait"),
                     "won\n");
    tw_run_ok("tracewire cert issue ca a -o out");
    ck_assert(verifies("out", ""));
}

TW_TEST(credentials_last_as_asked_but_never_outlive_the_authority) {
    tw_run_ok("tracewire cert new-ca ca --valid-for 30d && tracewire cert issue ca a -o long && "
              "tracewire cert issue ca a -o short --valid-for 12h");
    ck_assert_str_eq(tw_run_ok("openssl x509 -noout -enddate -in long/cert.pem"),
                     tw_run_ok("openssl x509 -noout -enddate -in ca/ca.pem"));
    ck_assert(verifies("short", "-attime $(date +%s -d '11 hours')"));
    ck_assert(!verifies("short", "-attime $(date +%s -d '13 hours')"));
    ck_assert_msg(verifies("short", "-attime $(date +%s -d '23 hours ago')"),
                  "a machine whose clock is behind refuses new credentials");
}

TW_TEST(an_authority_made_elsewhere_can_issue_too) {
    tw_run_ok("mkdir ca && openssl req -x509 -newkey ed25519 -nodes -subj /CN=other -days 2 "
              "-addext keyUsage=keyCertSign,cRLSign -keyout ca/ca-key.pem -out ca/ca.pem");
    tw_run_ok("tracewire cert issue ca a -o out");
    ck_assert(verifies("out", "-purpose sslclient"));
}

TW_TEST(credentials_beside_the_authority_draw_a_warning) {
    make_authority();
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire cert issue ca a -o ca"), 0).err,
                       "the authority's key is in that folder too");
    ck_assert(verifies("ca", ""));
}
