/* tracewire cert show. */
#include <arpa/inet.h>

#include "common/tls/identity.h"
#include "consumer/cli/cert/actions.h"
#include "consumer/cli/cert/authority.h"
#include "consumer/cli/cert/folder.h"
#include "consumer/cli/cert/revocations.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/print/json.h"
#include "consumer/cli/support/print/table.h"
#include "consumer/cli/support/usage.h"

enum {
    FLAG_JSON = TW_FLAG_LONG_ONLY
};

static const struct tw_usage usage = {
    .name = "cert show",
    .synopsis = "DIR [--json]",
    .about = "Lists what the authority in DIR has issued, or describes the credentials in DIR.\n"
             "The state goes by this machine's clock and by DIR/crl.pem.",
    .flags = (const struct tw_flag[]){{FLAG_JSON, "json", NULL, "Print JSON"}, {0}},
    .examples = "  tracewire cert show ca\n"
                "  tracewire cert show laptop --json\n",
};

static const char *state_of(X509 *certificate, X509_CRL *revocations) {
    if (tw_revocations_have(revocations, certificate))
        return "revoked";
    if (X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0)
        return "expired";
    return X509_cmp_current_time(X509_get0_notBefore(certificate)) > 0 ? "future" : "valid";
}

static void append_host(json_t **hosts, const GENERAL_NAME *name) {
    int type;
    const ASN1_STRING *value = GENERAL_NAME_get0_value(name, &type);
    if (type != GEN_DNS && type != GEN_IPADD)
        return;
    const struct tw_span bytes =
        tw_span_of(ASN1_STRING_get0_data(value), (size_t)ASN1_STRING_length(value));
    const int family = bytes.size == sizeof(struct in_addr)    ? AF_INET
                       : bytes.size == sizeof(struct in6_addr) ? AF_INET6
                                                               : AF_UNSPEC;
    char address[INET6_ADDRSTRLEN];
    if (type == GEN_DNS)
        tw_json_append(hosts, tw_json_text(bytes));
    else if (inet_ntop(family, bytes.data, address, sizeof address))
        tw_json_append(hosts, json_string(address));
}

/* Empty unless it may be a daemon. */
static json_t *hosts_of(X509 *certificate) {
    json_t *hosts = json_array();
    if (X509_check_purpose(certificate, X509_PURPOSE_SSL_SERVER, false) != 1)
        return hosts;
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++)
        append_host(&hosts, sk_GENERAL_NAME_value(names, i));
    GENERAL_NAMES_free(names);
    return hosts;
}

/* The name and role are read as a daemon would read them. */
static json_t *describe(X509 *certificate, X509_CRL *revocations) {
    struct tw_error error;
    struct tw_tls_identity holder = {0};
    const bool is_known = tw_certificate_identify(certificate, &holder, &error) == 0;
    const bool is_consumer = X509_check_purpose(certificate, X509_PURPOSE_SSL_CLIENT, false) == 1;
    if (is_consumer && !is_known)
        tw_warn("%s", error.text);
    return json_pack("{so ss? so ss ss ss}",                                             //
                     "name", tw_json_text(tw_span_of_text(holder.name)),                 //
                     "role", is_consumer && is_known ? tw_role_name(holder.role) : NULL, //
                     "hosts", hosts_of(certificate),                                     //
                     "state", state_of(certificate, revocations),                        //
                     "expires", tw_certificate_end(certificate).text,                    //
                     "serial", tw_certificate_serial(certificate).text);
}

static void add_cell(struct tw_table *table, const json_t *value) {
    TW_AUTO_BYTES struct tw_bytes text = {0};
    if (json_is_string(value))
        tw_bytes_printf(&text, "%s", json_string_value(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        tw_bytes_printf(&text, "%s%s", i ? "," : "", json_string_value(json_array_get(value, i)));
    tw_table_add_text(table, text.size ? tw_bytes_span(&text) : tw_span_of_text("-"));
}

static int print_table(const json_t *rows) {
    static const char *const keys[] = {"name", "role", "hosts", "state", "expires", "serial"};
    static const struct tw_column columns[TW_COUNT(keys)] = {
        {.title = "NAME"},  {.title = "ROLE"},    {.title = "HOSTS"},
        {.title = "STATE"}, {.title = "EXPIRES"}, {.title = "SERIAL"},
    };
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    for (size_t row = 0; row < json_array_size(rows); row++)
        for (size_t i = 0; i < TW_COUNT(keys); i++)
            add_cell(&table, json_object_get(json_array_get(rows, row), keys[i]));
    return tw_table_print(&table);
}

static int read_certificates(const char *folder, STACK_OF(X509) * *out, struct tw_error *error) {
    if (tw_folder_has(folder, TW_AUTHORITY_KEY_FILE))
        return tw_authority_list(folder, out, error);
    if (!(*out = sk_X509_new_reserve(NULL, 1)))
        return tw_error_no_memory(error);
    X509 *certificate = NULL;
    const int rc = tw_folder_read_certificate(folder, TW_CERTIFICATE_FILE, &certificate, error);
    if (rc == 0)
        sk_X509_push(*out, certificate);
    return rc;
}

static int show(const char *folder, bool as_json) {
    struct tw_error error;
    TW_AUTO_CERTIFICATES STACK_OF(X509) *certificates = NULL;
    X509_CRL *revocations = NULL;
    if (read_certificates(folder, &certificates, &error) < 0 ||
        tw_folder_read_revocations(folder, &revocations, &error) < 0)
        return tw_fail("%s", error.text);
    json_auto_t *rows = json_array();
    for (int i = 0; i < sk_X509_num(certificates); i++)
        tw_json_append(&rows, describe(sk_X509_value(certificates, i), revocations));
    X509_CRL_free(revocations);
    if (!rows)
        return tw_fail("out of memory for the list");
    return as_json ? tw_json_print(json_incref(rows)) : print_table(rows);
}

int tw_cert_show(int argc, char **argv) {
    const struct tw_lone_operand folder = tw_usage_parse_lone(
        &usage, "name the folder of an authority or of credentials", argc, argv);
    return show(folder.text, folder.has_flag);
}
