#include "consumer/cli/cert/folder.h"

#include <sys/stat.h>

#include "common/tls/tls.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/output.h"

struct tw_path tw_path_in(const char *folder, const char *name) {
    const bool has_slash = folder[0] && folder[strlen(folder) - 1] == '/';
    return tw_path_of("%s%s%s", folder, has_slash ? "" : "/", name);
}

bool tw_folder_has(const char *folder, const char *name) {
    struct stat status;
    return lstat(tw_path_in(folder, name).text, &status) == 0;
}

int tw_folder_read(const char *folder, const char *name, BIO **out, struct tw_error *error) {
    const struct tw_path path = tw_path_in(folder, name);
    FILE *file = fopen(path.text, "re");
    if (!file)
        return tw_error_set(error, -errno, "cannot read %s: %s; check the folder and its owner",
                            tw_shown(path.text).text, strerror(errno));
    *out = BIO_new_fp(file, BIO_CLOSE);
    if (*out)
        return 0;
    fclose(file);
    return tw_error_no_memory(error);
}

int tw_folder_read_certificate(const char *folder, const char *name, X509 **out,
                               struct tw_error *error) {
    TW_AUTO_BIO BIO *file = NULL;
    const int rc = tw_folder_read(folder, name, &file, error);
    if (rc < 0 || (*out = PEM_read_bio_X509(file, NULL, NULL, NULL)))
        return rc;
    return tw_error_set(error, -EBADMSG, "%s holds no certificate in PEM form; restore the file",
                        tw_shown(tw_path_in(folder, name).text).text);
}

int tw_folder_read_revocations(const char *folder, X509_CRL **out, struct tw_error *error) {
    if (!tw_folder_has(folder, TW_REVOCATIONS_FILE))
        return 0;
    TW_AUTO_BIO BIO *file = NULL;
    const int rc = tw_folder_read(folder, TW_REVOCATIONS_FILE, &file, error);
    if (rc < 0 || (*out = PEM_read_bio_X509_CRL(file, NULL, NULL, NULL)))
        return rc;
    return tw_error_set(error, -EBADMSG,
                        "%s holds no revocation list in PEM form; restore the file",
                        tw_shown(tw_path_in(folder, TW_REVOCATIONS_FILE).text).text);
}

static bool encode(const struct tw_pem_file *file, BIO *out) {
    if (file->key)
        return PEM_write_bio_PrivateKey(out, file->key, NULL, NULL, 0, NULL, NULL);
    return file->certificate ? PEM_write_bio_X509(out, file->certificate)
                             : PEM_write_bio_X509_CRL(out, file->revocations);
}

/* An output starts at mode 0600, so a key is never open to others. */
static int write_file(const char *path, const struct tw_pem_file *file) {
    TW_AUTO_BIO BIO *pem = BIO_new(BIO_s_secmem());
    if (!pem || !encode(file, pem))
        return -ENOMEM;
    char *text;
    const size_t size = (size_t)BIO_get_mem_data(pem, &text);
    TW_AUTO(tw_output_deinit) struct tw_output output;
    int rc = (file->revocations ? tw_output_open : tw_output_open_new)(&output, path, NULL);
    if (rc == 0)
        rc = tw_output_sink(&output, text, size);
    if (rc == 0 && (fchmod(output.fd, file->key ? 0600 : 0644) < 0 || fsync(output.fd) < 0))
        rc = -errno;
    return rc < 0 ? rc : tw_output_commit(&output, NULL);
}

int tw_folder_write(const char *folder, const struct tw_pem_file *files, size_t n_files,
                    struct tw_error *error) {
    int rc = tw_make_folder(folder);
    if (rc < 0)
        return tw_error_set(error, rc, "cannot make the folder %s: %s; choose another",
                            tw_shown(folder).text, strerror(-rc));
    for (size_t i = 0; i < n_files; i++) {
        const struct tw_path path = tw_path_in(folder, files[i].name);
        rc = write_file(path.text, &files[i]);
        if (rc == 0)
            continue;
        while (i-- > 0)
            unlink(tw_path_in(folder, files[i].name).text);
        if (rc == -EEXIST)
            return tw_error_set(error, rc,
                                "%s exists, and keys and certificates are never overwritten; "
                                "choose another folder",
                                tw_shown(path.text).text);
        return tw_error_set(error, rc, "cannot write %s: %s; it needs a writable folder with room",
                            tw_shown(path.text).text, strerror(-rc));
    }
    return 0;
}
