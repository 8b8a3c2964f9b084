/* The server: one libuv loop that accepts connections and starts a worker process for each.
 * Start reading at shop.h. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <unistd.h>
#include <uv.h>

#include <tracewire.h>

#include "shop.h"

static const char usage[] = "Usage: tracewire-example [--index]\n"
                            "Serves itself a few hundred requests, as something to trace.\n"
                            "  --index   add the index that cures its slow query\n";

static bool has_index;
static bool has_worker_failed;

static uv_pipe_t listener;
static uv_pipe_t connections[N_CLIENTS];
static uv_process_t workers[N_CLIENTS];
static int n_workers;

static char folder[sizeof(struct sockaddr_un) - sizeof "/socket" - sizeof(sa_family_t)];
static char socket_path[sizeof folder + sizeof "/socket"];

static void check(int status, const char *action) {
    if (status < 0)
        errx(EXIT_FAILURE, "cannot %s: %s", action, uv_strerror(status));
}

static void on_worker_exit(uv_process_t *worker, int64_t status, int signal_number) {
    TW_INSTANT("server", "worker exited", TW_INT("pid", worker->pid));
    has_worker_failed |= status != 0 || signal_number != 0;
    uv_close((uv_handle_t *)worker, NULL);
}

/* The worker is this program again, with the connection as its standard input and output. */
static void start_worker(uv_process_t *worker, uv_stream_t *connection) {
    TW_SLICE("server", "start worker");
    char *arguments[] = {"shop-worker", "--worker", has_index ? "--index" : NULL, NULL};
    uv_stdio_container_t streams[] = {{UV_INHERIT_STREAM, {.stream = connection}},
                                      {UV_INHERIT_STREAM, {.stream = connection}},
                                      {UV_INHERIT_FD, {.fd = STDERR_FILENO}}};
    const uv_process_options_t options = {.file = "/proc/self/exe",
                                          .args = arguments,
                                          .stdio = streams,
                                          .stdio_count = 3,
                                          .exit_cb = on_worker_exit};
    check(uv_spawn(uv_default_loop(), worker, &options), "start a worker");
}

static void on_connection(uv_stream_t *server, int status) {
    check(status, "listen");
    uv_pipe_t *connection = &connections[n_workers];
    uv_pipe_init(server->loop, connection, false);
    check(uv_accept(server, (uv_stream_t *)connection), "accept a connection");
    start_worker(&workers[n_workers], (uv_stream_t *)connection);
    uv_close((uv_handle_t *)connection, NULL);
    if (++n_workers == N_CLIENTS)
        uv_close((uv_handle_t *)server, NULL);
}

static void remove_socket(void) {
    unlink(socket_path);
    rmdir(folder);
}

/* The socket lives in a folder that only this user can enter, and only until the clients are in. */
static void listen_and_connect(struct client *clients) {
    const char *parent = getenv("TMPDIR");
    if (snprintf(folder, sizeof folder, "%s/shop-XXXXXX", parent && *parent ? parent : "/tmp") >=
        (int)sizeof folder)
        errx(EXIT_FAILURE, "TMPDIR is too long for a socket's path; set it to /tmp");
    if (!mkdtemp(folder))
        err(EXIT_FAILURE, "cannot make %s", folder);
    snprintf(socket_path, sizeof socket_path, "%s/socket", folder);

    uv_pipe_init(uv_default_loop(), &listener, false);
    int status = uv_pipe_bind(&listener, socket_path);
    if (status == 0)
        status = uv_listen((uv_stream_t *)&listener, N_CLIENTS, on_connection);
    for (int i = 0; i < N_CLIENTS && status == 0; i++)
        status = client_connect(&clients[i], socket_path) ? 0 : -errno;
    remove_socket();
    check(status, "set up the socket");
}

static int server_run(void) {
    const uint64_t began_ns = uv_hrtime();
    signal(SIGPIPE, SIG_IGN);
    struct client clients[N_CLIENTS] = {0};
    uv_thread_t threads[N_CLIENTS];
    listen_and_connect(clients);
    for (int i = 0; i < N_CLIENTS; i++)
        check(uv_thread_create(&threads[i], client_run, &clients[i]), "start a client");

    uv_run(uv_default_loop(), UV_RUN_DEFAULT); /* until the last worker has exited */
    uv_loop_close(uv_default_loop());

    int n_replies = 0;
    for (int i = 0; i < N_CLIENTS; i++) {
        uv_thread_join(&threads[i]);
        n_replies += clients[i].n_replies;
    }
    printf("Served %d requests in %.0f ms.\n", n_replies, (double)(uv_hrtime() - began_ns) / 1e6);
    const bool is_complete = n_replies == N_CLIENTS * REQUESTS_PER_CLIENT;
    return is_complete && !has_worker_failed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"index", no_argument, NULL, 'i'},
                                            {"worker", no_argument, NULL, 'w'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    bool is_worker = false;
    for (int flag; (flag = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        has_index |= flag == 'i';
        is_worker |= flag == 'w';
        if (flag == 'h' || flag == '?') {
            fputs(usage, flag == 'h' ? stdout : stderr);
            return flag == 'h' ? EXIT_SUCCESS : 2;
        }
    }
    prctl(PR_SET_NAME, is_worker ? "shop-worker" : "shop-server");

    tw_init(NULL); /* with nobody recording, the program simply runs */
    return is_worker ? worker_run(has_index) : server_run();
}
