/* The PEM files of an authority or of credentials. Each file appears whole or not at all. */
#pragma once

#include <limits.h>
#include <openssl/pem.h>

#include "common/base/error.h"
#include "common/base/text.h"

#define TW_AUTO_BIO TW_AUTO(tw_bio_drop)

static inline void tw_bio_drop(BIO **slot) {
    BIO_free(*slot);
}

/* Lives until the end of the full expression. One that was cut short is too long to open. */
struct tw_path {
    char text[PATH_MAX + 1];
};

struct tw_path tw_path_in(const char *folder, const char *name);

static inline struct tw_printable tw_path_printable(const char *path) {
    return tw_printable(tw_span_of_text(path));
}

/* Makes it, for its owner alone, and any parents. One that exists is left as it is. */
int tw_folder_make(const char *folder, struct tw_error *error);

bool tw_folder_has(const char *folder, const char *name);

int tw_folder_read(const char *folder, const char *name, BIO **out, struct tw_error *error);

/* The first certificate in the file. */
int tw_folder_read_certificate(const char *folder, const char *name, X509 **out,
                               struct tw_error *error);

/* Exactly one of the last three is set. */
struct tw_pem_file {
    const char *name;
    const EVP_PKEY *key; /* gets mode 0600 */
    const X509 *certificate;
    const X509_CRL *revocations; /* the only kind that replaces a file */
};

/* Writes them all. After a failure none of the new files is left. */
int tw_folder_write(const char *folder, const struct tw_pem_file *files, size_t n_files,
                    struct tw_error *error);
