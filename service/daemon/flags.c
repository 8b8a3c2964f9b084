#include "service/daemon/flags.h"

#include <errno.h>
#include <getopt.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>

#include "common/sampling/plan.h"
#include "common/text/suggest.h"
#include "common/text/text.h"
#include "common/text/units.h"

enum {
    MAX_LIMIT = 1000000,
    MAX_HANDSHAKE_MS = 3600 * 1000,
};

enum flag {
    FLAG_HELP = 'h',
    FLAG_BACKGROUND = 256,
    FLAG_VERSION,
    FLAG_PERMISSIONS,
    FLAG_CONSUMER_GROUP,
    FLAG_LISTEN,
    FLAG_CREDENTIALS,
    FLAG_HANDSHAKE_TIMEOUT,
    FLAG_RELAY,
    FLAG_RELAY_ON,
    FLAG_MAX_SESSIONS,
    FLAG_MAX_PRODUCERS,
    FLAG_USER_CONNECTIONS,
    FLAG_USER_PRODUCERS,
    FLAG_USER_SESSIONS,
    FLAG_USER_BUFFERS,
    FLAG_USER_SHARED_MEMORY,
    FLAG_CONFIG_DIR,
    FLAG_SAMPLE,
    FLAG_KEEP_FOR,
    FLAG_KEEP_SESSIONS,
    FLAG_KEEP_BYTES,
};

static const struct option options[] = {
    {"help", no_argument, NULL, FLAG_HELP},
    {"version", no_argument, NULL, FLAG_VERSION},
    {"background", no_argument, NULL, FLAG_BACKGROUND},
    {"set-socket-permissions", required_argument, NULL, FLAG_PERMISSIONS},
    {"enable-relay-endpoint", no_argument, NULL, FLAG_RELAY},
    {"enable-relay-endpoint-on", required_argument, NULL, FLAG_RELAY_ON},
    {"consumer-group", required_argument, NULL, FLAG_CONSUMER_GROUP},
    {"listen", required_argument, NULL, FLAG_LISTEN},
    {"credentials", required_argument, NULL, FLAG_CREDENTIALS},
    {"handshake-timeout", required_argument, NULL, FLAG_HANDSHAKE_TIMEOUT},
    {"max-sessions", required_argument, NULL, FLAG_MAX_SESSIONS},
    {"max-producers", required_argument, NULL, FLAG_MAX_PRODUCERS},
    {"max-user-connections", required_argument, NULL, FLAG_USER_CONNECTIONS},
    {"max-user-producers", required_argument, NULL, FLAG_USER_PRODUCERS},
    {"max-user-sessions", required_argument, NULL, FLAG_USER_SESSIONS},
    {"max-user-buffers", required_argument, NULL, FLAG_USER_BUFFERS},
    {"max-user-shared-memory", required_argument, NULL, FLAG_USER_SHARED_MEMORY},
    {"config-dir", required_argument, NULL, FLAG_CONFIG_DIR},
    {"sample", required_argument, NULL, FLAG_SAMPLE},
    {"keep-for", required_argument, NULL, FLAG_KEEP_FOR},
    {"keep-sessions", required_argument, NULL, FLAG_KEEP_SESSIONS},
    {"keep-bytes", required_argument, NULL, FLAG_KEEP_BYTES},
    {0},
};

static const char usage[] =
    "Usage: tracewired [FLAG...]\n"
    "\n"
    "Runs the tracing service until SIGTERM or SIGINT.\n"
    "\n"
    "Flags:\n"
    "  --background            Detach once listening, and print the daemon's pid\n"
    "  --config-dir DIR        Start a session for each config in DIR; SIGHUP reads it again\n"
    "  --sample FORM           Keep a session 'sampler' of stack samples, such as timer:99hz\n"
    "  --max-sessions N        Sessions at once (256)\n"
    "  --max-producers N       Producers at once (10000)\n"
    "  --consumer-group GROUP  Let its members record\n"
    "  --set-socket-permissions PRODUCER_GROUP:MODE:CONSUMER_GROUP:MODE\n"
    "                          By default anybody may produce, and only this user record\n"
    "  --version               Print the version\n"
    "  -h, --help              Print this help\n"
    "\n"
    "Other machines:\n"
    "Nothing listens on a network without these.\n"
    "  --listen HOST:PORT            Serve consumers there over mutual TLS; may be repeated\n"
    "  --credentials DIR             From 'tracewire cert issue --host'; SIGHUP reads it again\n"
    "  --handshake-timeout DURATION  The time to prove who one is (10s)\n"
    "  --enable-relay-endpoint-on HOST:PORT\n"
    "                                Accept producers there, WITHOUT authentication or encryption\n"
    "  --enable-relay-endpoint       The same, on each HOST:PORT among the producer sockets\n"
    "\n"
    "Quotas:\n"
    "What one user may hold, unless an admin. Each may be 'unlimited'.\n"
    "  --max-user-connections N       Of consumers (32)\n"
    "  --max-user-producers N         Producers (5000)\n"
    "  --max-user-sessions N          Sessions (16)\n"
    "  --max-user-buffers SIZE        Buffer memory (2gb)\n"
    "  --max-user-shared-memory SIZE  Its producers' shared memory (4gb)\n"
    "\n"
    "Retention:\n"
    "What the catalog keeps. Each may be 'unlimited'.\n"
    "  --keep-for DURATION  Sessions, after their end (30d)\n"
    "  --keep-sessions N    Sessions that have ended (100000)\n"
    "  --keep-bytes SIZE    Stored traces (4gb)\n"
    "\n"
    "Environment:\n"
    "  PERFETTO_PRODUCER_SOCK_NAME  Sockets for producers, separated by commas\n"
    "  PERFETTO_CONSUMER_SOCK_NAME  The socket for consumers\n"
    "  TRACEWIRE_STATE_DIR          Where the catalog and stored traces are kept\n"
    "  TRACEWIRE_RUNTIME_DIR        Where the buffers of running sessions are kept\n"
    "  TRACEWIRE_LOG_LEVEL          The least that is logged: error, warning or info\n"
    "  LISTEN_FDS, NOTIFY_SOCKET    Sockets from systemd, and where to report readiness\n"
    "\n"
    "Examples:\n"
    "  tracewired &\n"
    "  tracewired --consumer-group tracing\n"
    "  tracewired --listen 0.0.0.0:7400 --credentials db1\n";

#define QUOTED(value) tw_printable(tw_span_of_text(value)).text

static bool parse_number(const char *text, int base, unsigned long most, unsigned long *out) {
    char *end;
    *out = strtoul(text, &end, base);
    return end > text && *end == '\0' && *out <= most;
}

static int parse_limit(const char *flag, const char *text, uint32_t *limit,
                       struct tw_error *error) {
    unsigned long value;
    if (!parse_number(text, 10, MAX_LIMIT, &value) || value == 0)
        return tw_error_set(error, -EINVAL, "%s is '%s'; give a number from 1 to %d", flag,
                            QUOTED(text), MAX_LIMIT);
    *limit = (uint32_t)value;
    return 0;
}

static int parse_count(const char *text, uint64_t *count, struct tw_error *error) {
    unsigned long value;
    if (!parse_number(text, 10, LONG_MAX, &value))
        return tw_error_set(error, -EINVAL,
                            "'%s' is not a count; write a number under 2^63, such as 1000",
                            QUOTED(text));
    *count = value;
    return 0;
}

/* Zero is refused, since it could mean everything or nothing. */
static int parse_allowance(const char *flag,
                           int (*parse)(const char *, uint64_t *, struct tw_error *),
                           uint64_t *limit, struct tw_error *error) {
    struct tw_error cause;
    *limit = 0;
    if (strcmp(optarg, "unlimited") == 0)
        return 0;
    if (strcmp(optarg, "0") != 0 && parse(optarg, limit, &cause) < 0)
        return tw_error_set(error, cause.code, "%s: %s", flag, cause.text);
    if (*limit == 0)
        return tw_error_set(error, -EINVAL, "%s cannot be zero; for no limit, write 'unlimited'",
                            flag);
    return 0;
}

static int parse_group(const char *name, mode_t mode, struct tw_endpoint *endpoint,
                       struct tw_error *error) {
    const struct group *group = getgrnam(name);
    if (!group)
        return tw_error_set(error, -ENOENT, "there is no group '%s'; create it with groupadd",
                            QUOTED(name));
    endpoint->group = group->gr_gid;
    endpoint->mode = mode;
    return 0;
}

static int parse_access(char **rest, struct tw_endpoint *endpoint, struct tw_error *error) {
    const char *name = strsep(rest, ":"), *mode = strsep(rest, ":");
    unsigned long bits;
    if (!mode || !parse_number(mode, 8, 0777, &bits))
        return tw_error_set(error, -EINVAL,
                            "--set-socket-permissions takes two groups, each with an octal mode; "
                            "write it like tracing:0666:tracing:0660");
    return parse_group(name, (mode_t)bits, endpoint, error);
}

static int parse_permissions(struct tw_flags *flags, const char *text, struct tw_error *error) {
    TW_AUTO_FREE char *copy = strdup(text);
    char *rest = copy;
    int rc = parse_access(&rest, &flags->producer, error);
    if (rc == 0)
        rc = parse_access(&rest, &flags->consumer, error);
    if (rc == 0 && rest)
        return tw_error_set(error, -EINVAL, "--set-socket-permissions has four parts; remove ':%s'",
                            QUOTED(rest));
    return rc;
}

static int add_address(const char *flag, struct tw_addresses *addresses, struct tw_error *error) {
    struct tw_host_port where;
    struct tw_error cause;
    if (tw_host_port_parse(&where, optarg, &cause) < 0)
        return tw_error_set(error, cause.code, "%s: %s", flag, cause.text);
    if (addresses->count == TW_COUNT(addresses->names))
        return tw_error_set(error, -E2BIG, "there are too many sockets; name at most %d",
                            TW_MAX_LISTENERS);
    addresses->names[addresses->count++] = optarg;
    return 0;
}

static int parse_handshake_timeout(uint64_t *timeout_ms, struct tw_error *error) {
    if (tw_parse_duration(optarg, timeout_ms, NULL) < 0 || *timeout_ms == 0 ||
        *timeout_ms > MAX_HANDSHAKE_MS)
        return tw_error_set(
            error, -EINVAL,
            "--handshake-timeout is '%s'; give a duration from 1ms to 1h, such as 10s",
            QUOTED(optarg));
    return 0;
}

static int check_remote(const struct tw_flags *flags, struct tw_error *error) {
    if (flags->listen.count > 0 && !flags->lobby.folder)
        return tw_error_set(error, -EINVAL,
                            "--listen needs --credentials DIR; make them with 'tracewire cert "
                            "new-ca' and 'tracewire cert issue --host'");
    if (flags->listen.count == 0 && flags->lobby.folder)
        return tw_error_set(error, -EINVAL,
                            "--credentials does nothing alone; add --listen HOST:PORT");
    return 0;
}

static int refuse_unknown(const char *typed, struct tw_error *error) {
    const char *name = typed + strspn(typed, "-");
    struct tw_suggestion nearest = tw_suggestion_for(tw_span_of(name, strcspn(name, "=")));
    for (const struct option *option = options; option->name; option++)
        tw_suggestion_offer(&nearest, tw_span_of_text(option->name));
    if (tw_suggestion_is_close(&nearest))
        return tw_error_set(error, -EINVAL, "'%s' is not an option; did you mean --%.*s?",
                            QUOTED(typed), TW_SPAN_FORMAT(nearest.best));
    return tw_error_set(error, -EINVAL, "'%s' is not an option; see tracewired --help",
                        QUOTED(typed));
}

static int apply(struct tw_flags *flags, int flag, const char *typed, struct tw_error *error) {
    switch (flag) {
    case FLAG_BACKGROUND:
        flags->goes_to_background = true;
        return 0;
    case FLAG_SAMPLE:
        flags->sample = optarg;
        return tw_sample_form_check(optarg, error);
    case FLAG_CONFIG_DIR:
        flags->config_dir = optarg;
        return 0;
    case FLAG_KEEP_FOR:
        return parse_allowance("--keep-for", tw_parse_duration, &flags->retention.max_age_ms,
                               error);
    case FLAG_KEEP_SESSIONS:
        return parse_allowance("--keep-sessions", parse_count, &flags->retention.max_sessions,
                               error);
    case FLAG_KEEP_BYTES:
        return parse_allowance("--keep-bytes", tw_parse_size, &flags->retention.max_bytes, error);
    case FLAG_PERMISSIONS:
        return parse_permissions(flags, optarg, error);
    case FLAG_MAX_SESSIONS:
        return parse_limit("--max-sessions", optarg, &flags->limits.max_sessions, error);
    case FLAG_MAX_PRODUCERS:
        return parse_limit("--max-producers", optarg, &flags->limits.max_producers, error);
    case FLAG_USER_CONNECTIONS:
        return parse_allowance("--max-user-connections", parse_count,
                               &flags->limits.user.connections, error);
    case FLAG_USER_PRODUCERS:
        return parse_allowance("--max-user-producers", parse_count, &flags->limits.user.producers,
                               error);
    case FLAG_USER_SESSIONS:
        return parse_allowance("--max-user-sessions", parse_count, &flags->limits.user.sessions,
                               error);
    case FLAG_USER_BUFFERS:
        return parse_allowance("--max-user-buffers", tw_parse_size,
                               &flags->limits.user.buffer_bytes, error);
    case FLAG_USER_SHARED_MEMORY:
        return parse_allowance("--max-user-shared-memory", tw_parse_size,
                               &flags->limits.user.shared_bytes, error);
    case FLAG_RELAY:
        flags->relays_on_all = true;
        return 0;
    case FLAG_RELAY_ON:
        return add_address("--enable-relay-endpoint-on", &flags->relay, error);
    case FLAG_LISTEN:
        return add_address("--listen", &flags->listen, error);
    case FLAG_CREDENTIALS:
        flags->lobby.folder = optarg;
        return 0;
    case FLAG_HANDSHAKE_TIMEOUT:
        return parse_handshake_timeout(&flags->lobby.handshake_ms, error);
    case FLAG_CONSUMER_GROUP:
        return parse_group(optarg, 0660, &flags->consumer, error);
    case ':':
        return tw_error_set(error, -EINVAL, "%s needs a value; see tracewired --help",
                            QUOTED(typed));
    default:
        return refuse_unknown(typed, error);
    }
}

int tw_flags_parse(struct tw_flags *flags, int argc, char **argv) {
    *flags = (struct tw_flags){
        .limits = {TW_DEFAULT_MAX_SESSIONS, TW_DEFAULT_MAX_PRODUCERS, TW_DEFAULT_QUOTAS},
        .retention = TW_DEFAULT_RETENTION,
        .lobby.handshake_ms = TW_DEFAULT_HANDSHAKE_MS,
        .producer = {.inherited_fd = -1, .mode = 0666, .group = (gid_t)-1},
        .consumer = {.inherited_fd = -1, .mode = 0600, .group = (gid_t)-1}};
    struct tw_error error;
    int rc = 0;
    for (int flag, at = 1; rc == 0 && (flag = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
         at = optind) {
        if (flag == FLAG_HELP || flag == FLAG_VERSION) {
            fputs(flag == FLAG_HELP ? usage : "tracewired " TW_VERSION "\n", stdout);
            return EXIT_SUCCESS;
        }
        rc = apply(flags, flag, argv[at], &error);
    }
    if (rc == 0 && optind < argc)
        rc = refuse_unknown(argv[optind], &error);
    if (rc == 0)
        rc = check_remote(flags, &error);
    if (rc == 0)
        return TW_KEEP_GOING;
    fprintf(stderr, "tracewired: %s\n", error.text);
    return TW_EXIT_USAGE;
}
