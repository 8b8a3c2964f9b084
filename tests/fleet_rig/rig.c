#include "tests/fleet_rig/rig.h"

#include <netinet/in.h>
#include <signal.h>

#include "common/ipc/socket.h"
#include "consumer/fleet/bus/jetstream/api.h"
#include "consumer/fleet/bus/jetstream/record.h"
#include "consumer/fleet/bus/jetstream/streams.h"

/* The socket stays bound. SO_REUSEADDR lets a server listen beside it. */
unsigned tw_reserve_port(void) {
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), yes = 1;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, size), 0);
    ck_assert_int_eq(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes), 0);
    ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&address, &size), 0);
    return ntohs(address.sin_port);
}

void tw_require_nats(void) {
    setenv("PATH", tw_text("%s:/usr/sbin", getenv("PATH")), 1);
    unsetenv("TRACEWIRE_NATS_PASSWORD");
    if (tw_run("command -v nats-server").status != 0)
        tw_test_skip("nats-server");
}

static struct tw_nats *plan_nodes(unsigned n_nodes) {
    tw_require_nats();
    struct tw_nats *nats = tw_test_keep(calloc(1, sizeof *nats));
    ck_assert(n_nodes == 1 || n_nodes == TW_COUNT(nats->nodes));
    nats->n_nodes = n_nodes;
    for (unsigned i = 0; i < n_nodes; i++) {
        struct tw_nats_node *node = &nats->nodes[i];
        node->name = tw_text("n%u", i);
        node->port = tw_reserve_port();
        node->cluster_port = tw_reserve_port();
        node->url = tw_text("nats://127.0.0.1:%u", node->port);
        nats->urls = i ? tw_text("%s,%s", nats->urls, node->url) : node->url;
    }
    return nats;
}

static void await_node(const struct tw_nats_node *node) {
    TW_WAIT_UNTIL(tw_has_printed(node->process, "Server is ready"));
}

static bool has_elected(const struct tw_nats *nats) {
    for (unsigned i = 0; i < nats->n_nodes; i++)
        if (tw_has_printed(nats->nodes[i].process, "JetStream cluster new metadata leader"))
            return true;
    return nats->n_nodes == 1;
}

static struct tw_nats *start_nodes(struct tw_nats *nats) {
    for (unsigned i = 0; i < nats->n_nodes; i++)
        nats->nodes[i].process = tw_spawn("%s", nats->nodes[i].command);
    for (unsigned i = 0; i < nats->n_nodes; i++)
        await_node(&nats->nodes[i]);
    TW_WAIT_UNTIL(has_elected(nats));
    return nats;
}

static const char *routes_of(const struct tw_nats *nats, const char *login) {
    const struct tw_nats_node *nodes = nats->nodes;
    return tw_text("nats://%s127.0.0.1:%u,nats://%s127.0.0.1:%u,nats://%s127.0.0.1:%u", login,
                   nodes[0].cluster_port, login, nodes[1].cluster_port, login,
                   nodes[2].cluster_port);
}

struct tw_nats *tw_start_nats(unsigned n_nodes) {
    struct tw_nats *nats = plan_nodes(n_nodes);
    for (unsigned i = 0; i < n_nodes; i++) {
        struct tw_nats_node *node = &nats->nodes[i];
        node->command = tw_text("exec nats-server -a 127.0.0.1 -p %u -n %s -js -sd nats-%u",
                                node->port, node->name, node->port);
        if (n_nodes > 1)
            node->command =
                tw_text("%s --cluster_name test --cluster nats://127.0.0.1:%u --routes %s",
                        node->command, node->cluster_port, routes_of(nats, ""));
    }
    return start_nodes(nats);
}

struct tw_nats *tw_start_nats_with(const char *config) {
    struct tw_nats *nats = plan_nodes(1);
    struct tw_nats_node *node = &nats->nodes[0];
    tw_write_file(tw_text("nats-%u.conf", node->port), config);
    node->command = tw_text("exec nats-server -c nats-%u.conf -a 127.0.0.1 -p %u -n %s", node->port,
                            node->port, node->name);
    return start_nodes(nats);
}

struct tw_nats *tw_start_guarded_nats(unsigned n_nodes, const char *hosts) {
    struct tw_nats *nats = plan_nodes(n_nodes);
    tw_run_ok("mkdir nats && cd '%s/deploy/nats' && cp *.conf users \"$OLDPWD/nats\"",
              TW_SOURCE_DIR);
    tw_run_ok("nats/users add-operator operator && nats/users add-host %s", hosts);
    for (unsigned i = 0; i < n_nodes; i++) {
        struct tw_nats_node *node = &nats->nodes[i];
        node->command = tw_text("NATS_NAME=%s NATS_LISTEN='\"127.0.0.1:%u\"' NATS_STORE=nats-%s",
                                node->name, node->port, node->name);
        if (n_nodes > 1)
            node->command =
                tw_text("%s NATS_CLUSTER_LISTEN='\"127.0.0.1:%u\"' NATS_ROUTE_PASSWORD=secret "
                        "NATS_ROUTES='[%s]'",
                        node->command, node->cluster_port, routes_of(nats, "route:secret@"));
        node->command = tw_text("exec env %s nats-server -c nats/%s.conf", node->command,
                                n_nodes > 1 ? "three-nodes" : "one-node");
    }
    return start_nodes(nats);
}

void tw_kill_node(struct tw_nats_node *node) {
    tw_signal_and_wait(node->process, SIGKILL);
}

void tw_restart_node(struct tw_nats_node *node) {
    node->process = tw_spawn("%s", node->command);
    await_node(node);
}

static struct tw_nats_node *find_leader(struct tw_nats *nats, struct tw_bus *bus,
                                        enum tw_bus_stream stream) {
    struct tw_bus_stream_state state;
    struct tw_error error;
    ck_assert_msg(tw_bus_stream_state(bus, stream, &state, &error) == 0, "%s", error.text);
    for (unsigned i = 0; i < nats->n_nodes; i++)
        if (nats->n_nodes == 1 || strcmp(state.leader, nats->nodes[i].name) == 0)
            return &nats->nodes[i];
    return NULL;
}

struct tw_nats_node *tw_leader_of(struct tw_nats *nats, struct tw_bus *bus,
                                  enum tw_bus_stream stream) {
    struct tw_nats_node *leader;
    TW_WAIT_UNTIL((leader = find_leader(nats, bus, stream)));
    return leader;
}

struct tw_bus *tw_join_bus(const struct tw_nats *nats, const char *host) {
    const char *password = host ? tw_text("nats/hosts/%s", host) : "nats/operators/operator";
    const struct tw_bus_options options = {
        .urls = nats->urls,
        .host = host,
        .password_file = access(password, R_OK) == 0 ? password : NULL,
        .patience_ms = TW_TEST_PATIENCE_MS,
    };
    struct tw_bus *bus = NULL;
    struct tw_error error;
    ck_assert_msg(tw_bus_connect(&bus, &options, &error) == 0, "%s", error.text);
    ck_assert_msg(tw_bus_ensure_streams(bus, NULL, &error) == 0, "%s", error.text);
    return bus;
}

void tw_make_traces_erasable(struct tw_bus *bus) {
    TW_AUTO_JSON json_t *info = NULL;
    ck_assert_int_eq(tw_bus_ask(bus, "INFO", TW_STREAM_TRACES, NULL, &info, NULL), 0);
    json_t *config = json_object_get(info, "config");
    json_object_del(config, "deny_purge");
    json_object_del(config, "deny_delete");
    ck_assert_int_eq(tw_bus_ask(bus, "DELETE", TW_STREAM_TRACES, NULL, NULL, NULL), 0);
    ck_assert_int_eq(tw_bus_ask(bus, "CREATE", TW_STREAM_TRACES, json_incref(config), NULL, NULL),
                     0);
}

static bool is_listening(const struct tw_host *host, const char *socket_name) {
    struct tw_address address;
    ck_assert_int_eq(tw_address_parse(&address, tw_text("./%s/%s", host->name, socket_name)), 0);
    TW_AUTO_CLOSE int fd = tw_socket_connect(&address);
    return fd >= 0;
}

void tw_restart_daemon(struct tw_host *host, const char *flags) {
    host->daemon = tw_spawn("exec %s %s tracewired %s", host->env, host->wrapper, flags);
    TW_WAIT_UNTIL(is_listening(host, "producer.sock") && is_listening(host, "consumer.sock"));
}

struct tw_host *tw_start_host(const char *name, const char *wrapper, const char *daemon_flags) {
    struct tw_host *host = tw_test_keep(calloc(1, sizeof *host));
    const char *folder = tw_text("%s/%s", (char *)tw_test_keep(getcwd(NULL, 0)), name);
    host->name = tw_text("%s", name);
    host->wrapper = wrapper;
    host->env = tw_text("env PERFETTO_PRODUCER_SOCK_NAME=%s/producer.sock "
                        "PERFETTO_CONSUMER_SOCK_NAME=%s/consumer.sock TRACEWIRE_STATE_DIR=%s/state",
                        folder, folder, folder);
    tw_run_ok("mkdir -p %s", folder);
    tw_restart_daemon(host, daemon_flags);
    return host;
}

void tw_start_agent(struct tw_host *host, const char *urls, const char *flags) {
    host->agent = tw_spawn("exec %s %s tracewire fleet agent --nats %s --name %s %s", host->env,
                           host->wrapper, urls, host->name, flags);
}

void tw_await_host(struct tw_bus *operator_bus, const struct tw_host *host) {
    const struct tw_bus_address address =
        tw_bus_address_of(TW_TOPIC_ANNOUNCEMENT, host->name, NULL);
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    TW_WAIT_UNTIL(tw_bus_read_last(operator_bus, address, &record, NULL) == 1);
}
