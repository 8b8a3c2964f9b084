/* tracewire cert revoke. */
#include <strings.h>

#include "common/tls/identity.h"
#include "consumer/cli/cert/actions.h"
#include "consumer/cli/cert/authority.h"
#include "consumer/cli/cert/folder.h"
#include "consumer/cli/cert/revocations.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/usage.h"

enum {
    FLAG_SERIAL = TW_FLAG_LONG_ONLY
};

static const struct tw_usage usage = {
    .name = "cert revoke",
    .synopsis = "CA_DIR (NAME | --serial SERIAL)",
    .about = "Puts all the certificates issued so far under NAME on the list CA_DIR/crl.pem. A\n"
             "daemon refuses them once that file is in its credentials folder and it gets SIGHUP.",
    .flags =
        (const struct tw_flag[]){
            {FLAG_SERIAL, "serial", "SERIAL", "Revoke just this one; 'cert show' lists them"},
            {0},
        },
    .examples = "  tracewire cert revoke ca laptop\n",
};

/* One of the two is set. */
struct choice {
    const char *name;
    const char *serial;
};

static bool is_chosen(const struct choice *choice, const X509 *certificate) {
    if (choice->serial)
        return strcasecmp(tw_certificate_serial(certificate).text, choice->serial) == 0;
    struct tw_tls_identity holder;
    return tw_certificate_identify(certificate, &holder, NULL) == 0 &&
           strcmp(holder.name, choice->name) == 0;
}

/* Leaves those that are chosen and not yet revoked. Returns how many are chosen. */
static int narrow(STACK_OF(X509) * certificates, const struct choice *choice, X509_CRL *revoked) {
    int n_chosen = 0;
    for (int i = sk_X509_num(certificates) - 1; i >= 0; i--) {
        X509 *certificate = sk_X509_value(certificates, i);
        const bool chosen = is_chosen(choice, certificate);
        n_chosen += chosen;
        if (!chosen || tw_revocations_have(revoked, certificate))
            X509_free(sk_X509_delete(certificates, i));
    }
    return n_chosen;
}

static int revoke_chosen(const char *folder, const struct choice *choice) {
    struct tw_error error;
    TW_AUTO_CERTIFICATES STACK_OF(X509) *certificates = NULL;
    TW_AUTO(tw_authority_deinit) struct tw_authority authority;
    if (tw_authority_open(&authority, folder, &error) < 0 ||
        tw_authority_list(folder, &certificates, &error) < 0)
        return tw_fail("%s", error.text);
    if (narrow(certificates, choice, authority.revocations) == 0)
        return tw_fail("the authority has issued nothing with the %s '%s'; see 'tracewire cert "
                       "show %s'",
                       choice->name ? "name" : "serial",
                       tw_shown(choice->name ? choice->name : choice->serial).text,
                       tw_shown(folder).text);
    const int n_new = sk_X509_num(certificates);
    if (n_new == 0)
        tw_say("That is revoked already.");
    else if (tw_authority_revoke(&authority, certificates, &error) < 0)
        return tw_fail("%s", error.text);
    else
        tw_say("Revoked %d certificate%s.", n_new, n_new == 1 ? "" : "s");
    tw_say(
        "For it to take effect, copy %s into each credentials folder, and send the daemons SIGHUP.",
        tw_shown(tw_path_in(folder, TW_REVOCATIONS_FILE).text).text);
    return TW_EXIT_SUCCESS;
}

int tw_cert_revoke(int argc, char **argv) {
    const char *folder = NULL;
    struct choice choice = {0};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == TW_ARGUMENT_OPERAND && !folder)
            folder = arguments.value;
        else if (choice.name || choice.serial)
            tw_usage_fail(&usage, "give one name or one --serial at a time");
        else
            *(key == FLAG_SERIAL ? &choice.serial : &choice.name) = arguments.value;
    }
    if (!folder || !(choice.name || choice.serial))
        tw_usage_fail(&usage, "give the authority's folder, then a name or --serial");
    return revoke_chosen(folder, &choice);
}
