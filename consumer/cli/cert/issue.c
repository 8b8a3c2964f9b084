/* tracewire cert new-ca, and tracewire cert issue. */
#include "common/text/units.h"
#include "consumer/cli/cert/actions.h"
#include "consumer/cli/cert/authority.h"
#include "consumer/cli/cert/folder.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/usage.h"

enum {
    FLAG_HOST = TW_FLAG_LONG_ONLY,
    FLAG_ROLE,
    FLAG_VALID_FOR,
};

enum {
    CREDENTIALS_DAYS = 365,
    AUTHORITY_DAYS = 3650,
    MAX_DAYS = 36500,
};

static const struct tw_usage new_ca_usage = {
    .name = "cert new-ca",
    .synopsis = "DIR [--valid-for TIME]",
    .about = "Makes an authority in DIR. Whoever can read its key can issue any credentials, so\n"
             "keep it off the traced machines.",
    .flags =
        (const struct tw_flag[]){
            {FLAG_VALID_FOR, "valid-for", "TIME", "How long it lasts (default: 3650d)"},
            {0},
        },
    .examples = "  tracewire cert new-ca ca\n",
};

static const struct tw_usage issue_usage = {
    .name = "cert issue",
    .synopsis = "CA_DIR NAME -o DIR [--host HOST]... [--role ROLE] [--valid-for TIME]",
    .about =
        "Writes a folder for --credentials: ca.pem, cert.pem and key.pem. It is a consumer's,\n"
        "or with --host a daemon's, or with both --host and --role good for either side.",
    .flags =
        (const struct tw_flag[]){
            {'o', "out", "DIR", "The folder to write"},
            {FLAG_HOST, "host", "HOST", "A name or IP address by which the daemon is reached"},
            {FLAG_ROLE, "role", "ROLE", "viewer, recorder (the default) or admin"},
            {FLAG_VALID_FOR, "valid-for", "TIME", "How long they last (default: 365d)"},
            {0},
        },
    .examples = "  tracewire cert issue ca db1 -o db1 --host db1.example.com --host 192.0.2.7\n"
                "  tracewire cert issue ca laptop -o laptop\n"
                "  tracewire cert issue ca on-call -o on-call --role admin --valid-for 12h\n",
};

static uint64_t parse_lifetime_s(const struct tw_arguments *arguments) {
    struct tw_error error;
    uint64_t ms;
    if (tw_parse_duration(arguments->value, &ms, &error) < 0)
        tw_usage_fail(arguments->usage, "--valid-for: %s", error.text);
    if (ms == 0 || ms / 1000 > (uint64_t)MAX_DAYS * TW_DAY_S)
        tw_usage_fail(arguments->usage, "--valid-for takes a time above 0, and %dd at most",
                      MAX_DAYS);
    return ms / 1000;
}

static enum tw_access_role parse_role(const struct tw_arguments *arguments) {
    const char *names[TW_N_ROLES];
    for (enum tw_access_role role = 0; role < TW_N_ROLES; role++)
        names[role] = tw_role_name(role);
    return (enum tw_access_role)tw_arguments_choice(arguments, "--role", names, TW_N_ROLES);
}

int tw_cert_new_ca(int argc, char **argv) {
    const char *folder = NULL;
    uint64_t lifetime_s = (uint64_t)AUTHORITY_DAYS * TW_DAY_S;
    struct tw_arguments arguments = tw_arguments_of(&new_ca_usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == FLAG_VALID_FOR)
            lifetime_s = parse_lifetime_s(&arguments);
        else if (folder)
            tw_usage_fail_operand(&arguments);
        else
            folder = arguments.value;
    }
    if (!folder || !folder[0])
        tw_usage_fail(&new_ca_usage, "name the folder to make the authority in");

    struct tw_error error;
    if (tw_authority_create(folder, lifetime_s, &error) < 0)
        return tw_fail("%s", error.text);
    tw_say("Made an authority in %s. Keep its " TW_AUTHORITY_KEY_FILE " secret.",
           tw_shown(folder).text);
    return TW_EXIT_SUCCESS;
}

struct request {
    const char *authority;
    const char *name;
    const char *folder;
    enum tw_access_role role;
    uint64_t lifetime_s;
    struct tw_subject subject;
};

static void parse_request(struct request *request, int argc, char **argv) {
    struct tw_error error;
    bool has_role = false;
    struct tw_arguments arguments = tw_arguments_of(&issue_usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        switch (key) {
        case 'o':
            request->folder = arguments.value;
            break;
        case FLAG_HOST:
            if (tw_subject_add_hosts(&request->subject, arguments.value, &error) < 0)
                tw_usage_fail(&issue_usage, "--host: %s", error.text);
            break;
        case FLAG_ROLE:
            if (has_role)
                tw_usage_fail(&issue_usage, "give one --role; each includes those below it");
            request->role = parse_role(&arguments);
            has_role = true;
            break;
        case FLAG_VALID_FOR:
            request->lifetime_s = parse_lifetime_s(&arguments);
            break;
        default:
            if (request->name)
                tw_usage_fail_operand(&arguments);
            *(request->authority ? &request->name : &request->authority) = arguments.value;
        }
    }
    if (!request->name)
        tw_usage_fail(&issue_usage, "give the authority's folder, then a name for the credentials");
    if (!request->folder || !request->folder[0])
        tw_usage_fail(&issue_usage, "name the folder to write with -o");
    const bool is_consumer = has_role || !request->subject.hosts;
    if (tw_subject_set_name(&request->subject, request->name, &error) < 0 ||
        (is_consumer && tw_subject_set_role(&request->subject, request->role, &error) < 0))
        tw_usage_fail(&issue_usage, "%s", error.text);
}

static int issue(const struct request *request) {
    struct tw_error error;
    TW_AUTO(tw_identity_deinit) struct tw_identity issued = {0};
    TW_AUTO(tw_authority_deinit) struct tw_authority authority;
    const struct tw_subject *subject = &request->subject;
    if (tw_authority_open(&authority, request->authority, &error) < 0 ||
        tw_authority_issue(&authority, subject, request->lifetime_s, request->folder, &issued,
                           &error) < 0)
        return tw_fail("%s", error.text);
    tw_say("Wrote %s: credentials for '%s' as %s%s%s, valid until %s.",
           tw_shown(request->folder).text, request->name,
           subject->is_consumer ? tw_role_name(request->role) : "",
           subject->is_consumer && subject->hosts ? " and " : "", subject->hosts ? "daemon" : "",
           tw_certificate_end(issued.certificate).text);
    if (tw_folder_has(request->folder, TW_AUTHORITY_KEY_FILE))
        tw_warn("the authority's key is in that folder too, so do not hand it out whole");
    return TW_EXIT_SUCCESS;
}

int tw_cert_issue(int argc, char **argv) {
    struct request request = {
        .role = TW_ROLE_RECORDER,
        .lifetime_s = (uint64_t)CREDENTIALS_DAYS * TW_DAY_S,
    };
    parse_request(&request, argc, argv);
    const int status = issue(&request);
    tw_subject_deinit(&request.subject);
    return status;
}
