#include "common/ipc/route.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "common/text/text.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "._-"

static bool take_prefix(const char **text, const char *prefix) {
    const bool has_it = strncasecmp(*text, prefix, strlen(prefix)) == 0;
    *text += has_it ? strlen(prefix) : 0;
    return has_it;
}

static bool copy_part(char *part, size_t size, const char *text, size_t length,
                      const char *allowed) {
    if (length == 0 || length >= size || text[0] == '-' || strspn(text, allowed) < length)
        return false;
    snprintf(part, size, "%.*s", (int)length, text);
    return true;
}

/* These return what is wrong, or NULL. */
static const char *parse_host_and_port(struct tw_route *route, const char *text) {
    const bool has_brackets = take_prefix(&text, "[");
    if (!has_brackets && strchr(text, ':') != strrchr(text, ':'))
        return "put an IPv6 address in brackets, as in [::1]:7400";
    const size_t length = strcspn(text, has_brackets ? "]" : ":/");
    if (!copy_part(route->peer.host, sizeof route->peer.host, text, length,
                   has_brackets ? NAME_CHARACTERS ":%" : NAME_CHARACTERS))
        return "a host is made of letters, digits, '.', '_' and '-', and does not begin with '-'";
    text += length;
    if (has_brackets && !take_prefix(&text, "]"))
        return "the ']' after the address is missing";
    if (take_prefix(&text, ":")) {
        const size_t n_digits = strcspn(text, "/");
        const unsigned long port = strtoul(text, NULL, 10);
        if (strspn(text, DIGITS) < n_digits || port == 0 || port > UINT16_MAX)
            return "a port is a number from 1 to 65535";
        route->peer.port = (uint16_t)port;
        text += n_digits;
    }
    take_prefix(&text, "/");
    if (text[0])
        return "nothing may follow the host and the port";
    return route->peer.port || route->kind == TW_ROUTE_SSH
               ? NULL
               : "it has no port; write HOST:PORT, or ssh://HOST to go through ssh";
}

static const char *parse_ssh(struct tw_route *route, const char *text) {
    const char *at = strrchr(text, '@');
    route->kind = TW_ROUTE_SSH;
    if (at &&
        !copy_part(route->user, sizeof route->user, text, (size_t)(at - text), NAME_CHARACTERS "@"))
        return "a user is made of letters, digits, '.', '_', '@' and '-', and does not begin with "
               "'-'";
    return parse_host_and_port(route, at ? at + 1 : text);
}

static bool is_loopback(const char *host) {
    struct in_addr v4;
    struct in6_addr v6;
    return (inet_pton(AF_INET, host, &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

static const char *parse_unencrypted(struct tw_route *route, const char *text) {
    route->kind = TW_ROUTE_UNENCRYPTED;
    const char *problem = parse_host_and_port(route, text);
    if (strcasecmp(route->peer.host, "localhost") == 0) /* no resolver gets to say otherwise */
        snprintf(route->peer.host, sizeof route->peer.host, "127.0.0.1");
    if (problem || is_loopback(route->peer.host))
        return problem;
    return "an unencrypted link may only go to a loopback address; use HOST:PORT with credentials, "
           "or ssh://HOST";
}

static const char *parse(struct tw_route *route, const char *text) {
    if (take_prefix(&text, "ssh://"))
        return parse_ssh(route, text);
    if (take_prefix(&text, "unencrypted://"))
        return parse_unencrypted(route, text);
    if (!text[0] || strstr(text, "://"))
        return "write HOST:PORT, ssh://HOST, unencrypted://127.0.0.1:PORT, a path or an @name";
    if (text[0] == '@' || strchr(text, '/')) {
        route->kind = TW_ROUTE_SOCKET;
        return NULL;
    }
    if (strchr(text, '@'))
        return "a user goes only with ssh; write ssh://USER@HOST";
    route->kind = TW_ROUTE_TLS;
    return parse_host_and_port(route, text);
}

int tw_route_parse(struct tw_route *route, const char *text, struct tw_error *error) {
    *route = (struct tw_route){0};
    const char *problem = parse(route, text);
    return problem ? tw_error_set(error, -EINVAL, "cannot use the remote '%s': %s",
                                  tw_printable(tw_span_of_text(text)).text, problem)
                   : 0;
}

int tw_route_check_credentials(const struct tw_route *route, const char *text, bool has_credentials,
                               struct tw_error *error) {
    if (route->kind != TW_ROUTE_TLS && has_credentials)
        return tw_error_set(error, -EINVAL,
                            "credentials go only with a remote of the form HOST:PORT, and would "
                            "not protect this one; drop them");
    if (route->kind == TW_ROUTE_TLS && !has_credentials && TW_HAS_TLS)
        return tw_error_set(error, -EINVAL,
                            "%s takes a certificate; give --credentials a folder from 'tracewire "
                            "cert issue', or go through ssh://HOST",
                            text);
    return 0;
}
