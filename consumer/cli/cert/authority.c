#include "consumer/cli/cert/authority.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/file.h>

#include "common/base/random.h"
#include "common/tls/tls.h"
#include "consumer/cli/cert/folder.h"
#include "consumer/cli/cert/revocations.h"
#include "consumer/cli/support/message.h"

int tw_authority_create(const char *folder, uint64_t lifetime_s, struct tw_error *error) {
    /* With a name of its own, another authority shows as a stranger and not as a forger. */
    char name[64];
    snprintf(name, sizeof name, "tracewire authority %08" PRIx32, (uint32_t)tw_random_fresh());
    TW_AUTO(tw_subject_deinit) struct tw_subject subject = {0};
    TW_AUTO(tw_identity_deinit) struct tw_identity identity = {0};
    int rc = tw_subject_set_name(&subject, name, error);
    if (rc == 0)
        rc = tw_identity_init(&identity, &subject, NULL, lifetime_s, error);
    const struct tw_pem_file files[] = {
        {TW_AUTHORITY_KEY_FILE, .key = identity.key},
        {TW_AUTHORITY_FILE, .certificate = identity.certificate},
    };
    return rc < 0 ? rc : tw_folder_write(folder, files, TW_COUNT(files), error);
}

/* OpenSSL asks on the terminal for the passphrase of a key that has one. */
static int read_key(struct tw_authority *authority, struct tw_error *error) {
    TW_AUTO_BIO BIO *file = NULL;
    const int rc = tw_folder_read(authority->folder, TW_AUTHORITY_KEY_FILE, &file, error);
    if (rc < 0)
        return rc;
    struct tw_identity *identity = &authority->identity;
    identity->key = PEM_read_bio_PrivateKey(file, NULL, NULL, NULL);
    if (identity->key && X509_check_private_key(identity->certificate, identity->key))
        return 0;
    return tw_error_set(error, -EBADMSG, "%s %s",
                        tw_shown(tw_path_in(authority->folder, TW_AUTHORITY_KEY_FILE).text).text,
                        identity->key
                            ? "is not the key of ca.pem; restore the pair"
                            : "holds no key in PEM form, or the passphrase is wrong; check both");
}

static int read_revocations(struct tw_authority *authority, struct tw_error *error) {
    const int rc = tw_folder_read_revocations(authority->folder, &authority->revocations, error);
    if (rc < 0 || !authority->revocations ||
        X509_CRL_verify(authority->revocations, authority->identity.key) == 1)
        return rc;
    return tw_error_set(error, -EBADMSG,
                        "%s is not this authority's revocation list; restore it from a daemon's "
                        "copy",
                        tw_shown(tw_path_in(authority->folder, TW_REVOCATIONS_FILE).text).text);
}

int tw_authority_open(struct tw_authority *authority, const char *folder, struct tw_error *error) {
    *authority = (struct tw_authority){.folder = folder};
    authority->lock_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (authority->lock_fd < 0 || flock(authority->lock_fd, LOCK_EX) < 0)
        return tw_error_set(error, -errno,
                            "cannot open the authority %s: %s; give a folder of yours that "
                            "'tracewire cert new-ca' made",
                            tw_shown(folder).text, strerror(errno));
    if (!tw_folder_has(folder, TW_AUTHORITY_KEY_FILE))
        return tw_error_set(error, -ENOENT,
                            "%s is not an authority, as it has no " TW_AUTHORITY_KEY_FILE
                            "; give a folder that 'tracewire cert new-ca' made",
                            tw_shown(folder).text);
    int rc = tw_folder_read_certificate(folder, TW_AUTHORITY_FILE, &authority->identity.certificate,
                                        error);
    if (rc == 0)
        rc = read_key(authority, error);
    return rc < 0 ? rc : read_revocations(authority, error);
}

void tw_authority_deinit(struct tw_authority *authority) {
    X509_CRL_free(authority->revocations);
    tw_identity_deinit(&authority->identity);
    tw_close_slot(&authority->lock_fd);
}

static bool trusts_already(const char *folder, const X509 *authority) {
    X509 *trusted = NULL;
    const bool is_same =
        tw_folder_read_certificate(folder, TW_AUTHORITY_FILE, &trusted, NULL) == 0 &&
        X509_cmp(trusted, authority) == 0;
    X509_free(trusted);
    return is_same;
}

/* The list comes along, so that a new daemon refuses what was revoked before its time. One that
 * is there already may hold other authorities' lists too, and stays. */
static int write_credentials(const struct tw_authority *authority, const struct tw_identity *issued,
                             const char *folder, struct tw_error *error) {
    struct tw_pem_file files[4] = {
        {TW_KEY_FILE, .key = issued->key},
        {TW_CERTIFICATE_FILE, .certificate = issued->certificate},
    };
    size_t n_files = 2;
    X509 *own = authority->identity.certificate;
    if (!trusts_already(folder, own))
        files[n_files++] = (struct tw_pem_file){TW_AUTHORITY_FILE, .certificate = own};
    if (authority->revocations && !tw_folder_has(folder, TW_REVOCATIONS_FILE))
        files[n_files++] =
            (struct tw_pem_file){TW_REVOCATIONS_FILE, .revocations = authority->revocations};
    return tw_folder_write(folder, files, n_files, error);
}

int tw_authority_issue(const struct tw_authority *authority, const struct tw_subject *subject,
                       uint64_t lifetime_s, const char *folder, struct tw_identity *issued,
                       struct tw_error *error) {
    const X509 *own = authority->identity.certificate;
    if (X509_cmp_current_time(X509_get0_notAfter(own)) < 0)
        return tw_error_set(
            error, -EKEYEXPIRED,
            "the authority expired at %s; make another with 'tracewire cert new-ca'",
            tw_certificate_end(own).text);
    const struct tw_path records = tw_path_in(authority->folder, TW_AUTHORITY_ISSUED_FOLDER);
    int rc = tw_identity_init(issued, subject, &authority->identity, lifetime_s, error);
    if (rc < 0)
        return rc;

    /* The record comes first: no crash leaves a certificate that cannot be revoked. */
    char name[NAME_MAX];
    snprintf(name, sizeof name, "%s.pem", tw_certificate_serial(issued->certificate).text);
    const struct tw_pem_file record = {name, .certificate = issued->certificate};
    rc = tw_folder_write(records.text, &record, 1, error);
    if (rc == 0 && (rc = write_credentials(authority, issued, folder, error)) < 0)
        unlink(tw_path_in(records.text, name).text);
    return rc;
}

static int is_record(const struct dirent *entry) {
    return fnmatch("*.pem", entry->d_name, FNM_PERIOD) == 0;
}

static int by_age(const X509 *const *a, const X509 *const *b) {
    const int order = ASN1_TIME_compare(X509_get0_notBefore(*a), X509_get0_notBefore(*b));
    return order ? order : X509_subject_name_cmp(*a, *b);
}

int tw_authority_list(const char *folder, STACK_OF(X509) * *out, struct tw_error *error) {
    const struct tw_path records = tw_path_in(folder, TW_AUTHORITY_ISSUED_FOLDER);
    TW_AUTO_FREE struct dirent **entries = NULL;
    const int n_entries = scandir(records.text, &entries, is_record, NULL);
    if (n_entries < 0 && errno != ENOENT)
        return tw_error_set(error, -errno, "cannot list %s: %s", tw_shown(records.text).text,
                            strerror(errno));
    *out = sk_X509_new_reserve(by_age, n_entries);
    int rc = *out ? 0 : tw_error_no_memory(error);
    for (int i = 0; i < n_entries; i++) {
        X509 *certificate = NULL;
        if (rc == 0)
            rc = tw_folder_read_certificate(records.text, entries[i]->d_name, &certificate, error);
        if (rc == 0)
            sk_X509_push(*out, certificate);
        free(entries[i]);
    }
    sk_X509_sort(*out);
    return rc;
}

int tw_authority_revoke(struct tw_authority *authority, const STACK_OF(X509) * certificates,
                        struct tw_error *error) {
    X509_CRL *list = tw_revocations_new(&authority->identity, authority->revocations, certificates);
    if (!list)
        return tw_openssl_fail("make a revocation list", error);
    X509_CRL_free(authority->revocations);
    authority->revocations = list;
    const struct tw_pem_file file = {TW_REVOCATIONS_FILE, .revocations = list};
    return tw_folder_write(authority->folder, &file, 1, error);
}
