#include "consumer/fleet/bus/dial/dial.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "consumer/fleet/bus/dial/nkey.h"

#define URL_SEPARATORS ", \t\r\n"

enum {
    MAX_SERVERS = 32,
    MAX_SECRET_BYTES = 16 * 1024, /* a .creds file has a JWT in it */
};

struct tw_shown_urls tw_show_urls(const char *urls) {
    struct tw_shown_urls shown = {""};
    size_t used = 0, authority_at = 0;
    for (; *urls && used < sizeof shown.text - 1; urls++) {
        if (*urls == '@') {
            used = authority_at;
            continue;
        }
        shown.text[used++] = isprint((unsigned char)*urls) ? *urls : '?';
        if (*urls == ',' || (used >= 3 && memcmp(shown.text + used - 3, "://", 3) == 0))
            authority_at = used;
    }
    shown.text[*urls ? authority_at : used] = '\0';
    return shown;
}

static int set_servers(natsOptions *settings, const char *urls, struct tw_error *error) {
    TW_AUTO_FREE char *rest = strdup(urls);
    if (!rest)
        return tw_error_no_memory(error);
    const char *servers[MAX_SERVERS];
    int n_servers = 0;
    char *state;
    for (const char *url = strtok_r(rest, URL_SEPARATORS, &state); url;
         url = strtok_r(NULL, URL_SEPARATORS, &state)) {
        const bool is_tls = strncasecmp(url, "tls://", 6) == 0;
        if (strstr(url, "://") && !is_tls && strncasecmp(url, "nats://", 7) != 0)
            return tw_error_set(error, -EINVAL,
                                "'%s' is not a NATS URL; use nats://HOST:PORT or tls://HOST:PORT",
                                tw_show_urls(url).text);
        if (n_servers == MAX_SERVERS)
            return tw_error_set(error, -EINVAL, "name at most %d NATS servers", MAX_SERVERS);
        if (is_tls)
            natsOptions_SetSecure(settings, true);
        servers[n_servers++] = url;
    }
    if (n_servers == 0)
        return tw_error_set(error, -EINVAL,
                            "no NATS server is named; give --nats nats://HOST:PORT");
    return natsOptions_SetServers(settings, servers, n_servers) == NATS_OK
               ? 0
               : tw_error_no_memory(error);
}

static int cannot_read(const char *path, struct tw_error *error) {
    return tw_error_set(error, -EINVAL, "cannot read '%s': %s; check its path and permissions",
                        path, strerror(errno));
}

/* Leaves out what an editor adds: a byte order mark and the ends of lines. */
static int read_secret(const char *path, char secret[MAX_SECRET_BYTES], struct tw_error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return cannot_read(path, error);
    size_t size = fread(secret, 1, MAX_SECRET_BYTES, file);
    const int rc = ferror(file) ? cannot_read(path, error) : 0;
    fclose(file);
    if (rc < 0)
        return rc;
    if (size == MAX_SECRET_BYTES)
        return tw_error_set(
            error, -EINVAL,
            "'%s' is too large to be a secret, which has under %d bytes; check the path", path,
            MAX_SECRET_BYTES);
    if (size >= 3 && memcmp(secret, "\xef\xbb\xbf", 3) == 0)
        memmove(secret, secret + 3, size -= 3);
    while (size > 0 && (secret[size - 1] == '\n' || secret[size - 1] == '\r'))
        size--;
    secret[size] = '\0';
    return size ? 0 : tw_error_set(error, -EINVAL, "'%s' is empty; put the secret in it", path);
}

/* libnats pastes these into JSON as they are. */
static bool quote(char *out, size_t capacity, const char *text) {
    size_t used = 0;
    for (; *text; text++) {
        if (used + 3 > capacity || iscntrl((unsigned char)*text))
            return false;
        if (*text == '"' || *text == '\\')
            out[used++] = '\\';
        out[used++] = *text;
    }
    out[used] = '\0';
    return true;
}

static int set_password(natsOptions *settings, const struct tw_bus_options *options,
                        struct tw_error *error) {
    char secret[MAX_SECRET_BYTES] = "";
    const char *password = getenv("TRACEWIRE_NATS_PASSWORD");
    if (options->password_file) {
        const int rc = read_secret(options->password_file, secret, error);
        if (rc < 0)
            return rc;
        password = secret;
    }
    if (!password || !password[0])
        return options->user ? tw_error_set(error, -EINVAL,
                                            "the NATS user has no password; name a file that holds "
                                            "it, or set TRACEWIRE_NATS_PASSWORD")
                             : 0;
    const char *user = options->user ? options->user : options->host;
    char quoted_user[256], quoted_password[1024];
    if (!quote(quoted_user, sizeof quoted_user, user ? user : "operator") ||
        !quote(quoted_password, sizeof quoted_password, password))
        return tw_error_set(error, -EINVAL,
                            "the NATS user or password is not one short line; remove the rest");
    return natsOptions_SetUserInfo(settings, quoted_user, quoted_password) == NATS_OK
               ? 0
               : tw_error_no_memory(error);
}

static natsStatus sign_nonce(char **custom_error, unsigned char **signature, int *size,
                             const char *nonce, void *path) {
    char text[MAX_SECRET_BYTES];
    struct tw_nkey key;
    struct tw_error error = {.text = "the nkey file no longer holds a seed"};
    if (read_secret(path, text, &error) == 0 && tw_nkey_parse(text, &key))
        return nats_Sign(key.seed, nonce, signature, size);
    *custom_error = strdup(error.text);
    return NATS_CONNECTION_AUTH_FAILED;
}

static int set_nkey(natsOptions *settings, const char *path, struct tw_error *error) {
    char text[MAX_SECRET_BYTES];
    const int rc = read_secret(path, text, error);
    if (rc < 0)
        return rc;
    struct tw_nkey key;
    if (!tw_nkey_parse(text, &key))
        return tw_error_set(error, -EINVAL,
                            "'%s' holds no user's nkey seed; that is 58 characters which begin "
                            "with SU",
                            path);
    return natsOptions_SetNKey(settings, key.public_key, sign_nonce, (void *)path) == NATS_OK
               ? 0
               : tw_error_no_memory(error);
}

static int set_credentials(natsOptions *settings, const struct tw_bus_options *options,
                           struct tw_error *error) {
    if (!!options->creds_file + !!options->nkey_file + !!options->password_file > 1)
        return tw_error_set(error, -EINVAL,
                            "there is more than one kind of NATS credentials; give a password, an "
                            "nkey or a .creds file");
    if (options->nkey_file)
        return set_nkey(settings, options->nkey_file, error);
    if (!options->creds_file)
        return set_password(settings, options, error);
    char text[MAX_SECRET_BYTES]; /* libnats would read any amount */
    const int rc = read_secret(options->creds_file, text, error);
    if (rc < 0)
        return rc;
    return natsOptions_SetUserCredentialsFromFiles(settings, options->creds_file, NULL) == NATS_OK
               ? 0
               : tw_error_no_memory(error);
}

/* What libnats last said on this thread, without the place in its source. */
static const char *library_detail(void) {
    const char *text = nats_GetLastError(NULL);
    const char *place_end = text && text[0] == '(' ? strstr(text, "): ") : NULL;
    return place_end ? place_end + 3 : text ? text : "no reason given";
}

static int set_tls(natsOptions *settings, const struct tw_bus_options *options,
                   struct tw_error *error) {
    const char *ca = options->tls_ca_file, *cert = options->tls_cert_file;
    const char *key = options->tls_key_file ? options->tls_key_file : cert;
    if (key && !cert)
        return tw_error_set(error, -EINVAL, "the TLS key has no certificate; name that too");
    const char *const paths[] = {ca, cert, key};
    for (size_t i = 0; i < TW_COUNT(paths); i++)
        if (paths[i] && access(paths[i], R_OK) < 0)
            return cannot_read(paths[i], error);
    if ((ca && natsOptions_LoadCATrustedCertificates(settings, ca) != NATS_OK) ||
        (cert && natsOptions_LoadCertificatesChain(settings, cert, key) != NATS_OK))
        return tw_error_set(error, -EINVAL, "cannot use a TLS file (%s); each must be in PEM form",
                            library_detail());
    if (ca || cert)
        natsOptions_SetSecure(settings, true);
    return 0;
}

static int explain(natsStatus status, const char *urls, struct tw_error *error) {
    const struct tw_shown_urls shown = tw_show_urls(urls);
    switch (status) {
    case NATS_CONNECTION_AUTH_FAILED:
    case NATS_NOT_PERMITTED:
        return tw_error_set(error, -EACCES,
                            "the NATS server at %s refused the credentials; check the user and "
                            "password, the nkey or the .creds file",
                            shown.text);
    case NATS_SECURE_CONNECTION_WANTED:
        return tw_error_set(error, -EPROTO,
                            "the NATS server at %s does not offer TLS; configure it to, or connect "
                            "without TLS",
                            shown.text);
    case NATS_SECURE_CONNECTION_REQUIRED:
    case NATS_SSL_ERROR:
        return tw_error_set(error, -EPROTO,
                            "TLS with the NATS server at %s failed (%s); check the CA, that the "
                            "server's certificate names that host, and any client certificate",
                            shown.text, library_detail());
    case NATS_INVALID_ARG:
    case NATS_ADDRESS_MISSING:
        return tw_error_set(error, -EINVAL, "'%s' is not a NATS URL; use nats://HOST:PORT",
                            shown.text);
    default:
        return tw_error_set(error, -EHOSTUNREACH,
                            "cannot reach a NATS server at %s (%s); check the URL, and that the "
                            "server is running",
                            shown.text, natsStatus_GetText(status));
    }
}

int tw_dial(natsConnection **out, natsOptions *settings, const struct tw_bus_options *options,
            struct tw_error *error) {
    const char *urls = options->urls ? options->urls : "";
    int rc = set_servers(settings, urls, error);
    if (rc == 0)
        rc = set_credentials(settings, options, error);
    if (rc == 0)
        rc = set_tls(settings, options, error);
    if (rc < 0)
        return rc;
    const natsStatus status = natsConnection_Connect(out, settings);
    return status == NATS_OK ? 0 : explain(status, urls, error);
}
