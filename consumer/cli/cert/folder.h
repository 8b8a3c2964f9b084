/* The PEM files of an authority or of credentials. Each file appears whole or not at all. */
#pragma once

#include <openssl/pem.h>
#include <stdbool.h>

#include "common/base/error.h"
#include "common/system/path.h"

#define TW_AUTO_BIO TW_AUTO(tw_bio_drop)

static inline void tw_bio_drop(BIO **slot) {
    BIO_free(*slot);
}

struct tw_path tw_path_in(const char *folder, const char *name);

bool tw_folder_has(const char *folder, const char *name);

int tw_folder_read(const char *folder, const char *name, BIO **out, struct tw_error *error);

/* The first certificate in the file. */
int tw_folder_read_certificate(const char *folder, const char *name, X509 **out,
                               struct tw_error *error);

/* The first list in the file. `*out` stays NULL if there is no such file. */
int tw_folder_read_revocations(const char *folder, X509_CRL **out, struct tw_error *error);

/* Exactly one of the last three is set. */
struct tw_pem_file {
    const char *name;
    const EVP_PKEY *key; /* gets mode 0600 */
    const X509 *certificate;
    const X509_CRL *revocations; /* the only kind that replaces a file */
};

/* Writes them all, making the folder if need be. After a failure none of the new files is left. */
int tw_folder_write(const char *folder, const struct tw_pem_file *files, size_t n_files,
                    struct tw_error *error);
