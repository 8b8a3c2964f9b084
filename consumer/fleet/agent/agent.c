#include "consumer/fleet/agent/agent.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "common/base/random.h"
#include "consumer/fleet/agent/model.h"
#include "consumer/fleet/bus/jetstream/streams.h"

enum {
    PATIENCE_MS = 5000, /* short, since no task advances meanwhile and each tries again */
    FAREWELL_PATIENCE_MS = 1000,
    FIRST_READ_PAUSE_MS = 20,
    LONGEST_RETRY_MS = 5000,
};

bool tw_agent_bus_worked(struct tw_agent *agent, int rc, const struct tw_error *error) {
    if (rc >= 0)
        return true;
    if (rc != agent->outage.code && rc != -ECANCELED && rc != -EACCES)
        tw_log_line(TW_LOG_WARNING, "%s; trying again", error->text);
    agent->outage = *error;
    agent->is_online = false;
    const uint32_t pause_ms = tw_backoff_next_ms(&agent->backoff);
    agent->check_due_ms = tw_monotonic_ms() + TW_MIN(pause_ms, LONGEST_RETRY_MS);
    return false;
}

static int connect_bus(struct tw_agent *agent, struct tw_error *error) {
    TW_AUTO_BUS struct tw_bus *bus = NULL;
    int rc = tw_bus_connect(&bus, &agent->options.bus, error);
    if (rc == 0)
        rc = tw_bus_watch(bus, tw_bus_address_of(TW_TOPIC_ORDER, NULL, NULL), error);
    if (rc == 0)
        rc = tw_bus_watch(bus, tw_bus_address_of(TW_TOPIC_INCIDENT, NULL, NULL), error);
    if (rc < 0)
        return rc;
    pthread_mutex_lock(&agent->mutex);
    agent->bus = bus;
    bus = NULL;
    pthread_mutex_unlock(&agent->mutex);
    return 0;
}

static void go_online(struct tw_agent *agent) {
    agent->is_online = true;
    agent->announcement_due_ms = 0;
    for (struct tw_task *task = agent->ledger.tasks; task; task = task->next)
        if (task->n_failures > 0)
            task->due_ms = 0;
}

/* The slow poll, and the way back after a failure. */
static int check_streams(struct tw_agent *agent, struct tw_error *error) {
    int rc = agent->bus ? 0 : connect_bus(agent, error);
    if (rc == 0 && (!agent->has_joined || agent->outage.code == -ENOENT))
        rc = tw_bus_ensure_streams(agent->bus, NULL, error);
    if (rc == 0)
        rc = tw_orders_check_stream(agent, error);
    if (rc < 0)
        return rc;
    if (!agent->is_online)
        go_online(agent);
    agent->check_due_ms = tw_monotonic_ms() + agent->options.announce_every_ms;
    return 0;
}

/* A hint can come before its record is readable, so each is followed by a few reads. */
static int read_orders(struct tw_agent *agent, struct tw_error *error) {
    const bool reads_again = agent->read_pause_ms < agent->options.announce_every_ms;
    agent->read_due_ms = reads_again ? tw_monotonic_ms() + agent->read_pause_ms : TW_NEVER;
    if (reads_again)
        agent->read_pause_ms *= 5;
    return tw_orders_read(agent, error);
}

static int listen_to_fleet(struct tw_agent *agent, struct tw_error *error) {
    const int rc = tw_monotonic_ms() >= agent->check_due_ms ? check_streams(agent, error) : 0;
    if (rc < 0 || !agent->is_online || tw_monotonic_ms() < agent->read_due_ms)
        return rc;
    return read_orders(agent, error);
}

static void save(struct tw_agent *agent) {
    tw_ledger_sweep(&agent->ledger);
    if (tw_ledger_save(&agent->ledger, &agent->ledger_error) == 0)
        agent->ledger_error.code = 0;
}

/* Standing recorders go last, so that one which is stopped still serves the incident before. */
static void advance_tasks(struct tw_agent *agent) {
    tw_uploader_poll(agent);
    for (int is_standing = 0; is_standing <= 1; is_standing++)
        for (struct tw_task *task = agent->ledger.tasks; task; task = task->next)
            if ((task->saved.kind == TW_KIND(STANDING)) == is_standing && !task->is_forgotten &&
                tw_monotonic_ms() >= task->due_ms)
                tw_task_advance(agent, task);
}

static void tell_fleet(struct tw_agent *agent) {
    const char *name = agent->options.bus.host;
    struct tw_error error;
    if (agent->is_online && tw_monotonic_ms() >= agent->announcement_due_ms &&
        tw_agent_bus_worked(agent, tw_announce(agent, &error), &error) && !agent->has_joined) {
        tw_log_line(TW_LOG_INFO, "joined the fleet as '%s'", name);
        agent->has_joined = true;
        agent->outage.code = 0;
    }
    for (struct tw_task *task = agent->ledger.tasks; task; task = task->next)
        tw_task_report(agent, task);
    if (!agent->is_online)
        return;
    if (agent->outage.code != 0)
        tw_log_line(TW_LOG_INFO, "rejoined the fleet as '%s'", name);
    agent->outage.code = 0;
    tw_backoff_reset(&agent->backoff);
}

static void await_work(struct tw_agent *agent) {
    uint64_t due_ms = agent->check_due_ms;
    if (agent->is_online)
        due_ms = TW_MIN(due_ms, TW_MIN(agent->read_due_ms, agent->announcement_due_ms));
    for (struct tw_task *task = agent->ledger.tasks; task; task = task->next)
        due_ms = TW_MIN(due_ms, task->due_ms);
    const uint64_t now_ms = tw_monotonic_ms();
    const int timeout_ms = due_ms > now_ms ? (int)TW_MIN(due_ms - now_ms, INT_MAX) : 0;
    if (!agent->bus) {
        poll(&(struct pollfd){.fd = agent->stop_fd, .events = POLLIN}, 1, timeout_ms);
    } else if (!agent->is_stopped && tw_bus_wait(agent->bus, (uint32_t)timeout_ms)) {
        agent->read_due_ms = 0;
        agent->read_pause_ms = FIRST_READ_PAUSE_MS;
        if (!agent->is_online)
            agent->check_due_ms = 0;
    }
}

static void leave(struct tw_agent *agent) {
    tw_uploader_abandon(agent);
    save(agent);
    if (!agent->has_joined)
        return;
    pthread_mutex_lock(&agent->mutex); /* tw_agent_stop() has then done its interrupting */
    tw_bus_resume(agent->bus);
    pthread_mutex_unlock(&agent->mutex);
    tw_bus_set_patience(agent->bus, FAREWELL_PATIENCE_MS);
    struct tw_error error;
    if (tw_announce(agent, &error) < 0)
        tw_log_line(TW_LOG_WARNING, "left without telling the fleet: %s", error.text);
}

static bool can_mend_itself(int code) {
    return tw_bus_is_transient(code) || code == -ECANCELED || code == -ENOENT || code == -ENOSPC ||
           code == -EIO;
}

/* A connection whose credentials were refused is closed for good, and only a new agent reads them
 * again. */
static bool is_shut_out(const struct tw_agent *agent) {
    return agent->outage.code == -EACCES || (!agent->has_joined && agent->outage.code == -EPERM);
}

int tw_agent_run(struct tw_agent *agent, struct tw_error *error) {
    while (!agent->is_stopped) {
        const int rc = listen_to_fleet(agent, error);
        if (rc < 0 && !agent->has_joined && !can_mend_itself(rc))
            return rc;
        tw_agent_bus_worked(agent, rc, error);
        advance_tasks(agent);
        save(agent);
        tell_fleet(agent);
        if (is_shut_out(agent))
            return (*error = agent->outage).code;
        await_work(agent);
    }
    leave(agent);
    return 0;
}

void tw_agent_stop(struct tw_agent *agent) {
    pthread_mutex_lock(&agent->mutex);
    agent->is_stopped = true;
    eventfd_write(agent->stop_fd, 1);
    if (agent->bus) {
        tw_bus_interrupt(agent->bus);
        tw_bus_wake(agent->bus);
    }
    pthread_mutex_unlock(&agent->mutex);
}

static int prepare(struct tw_agent *agent, struct tw_error *error) {
    const int rc = tw_ledger_init(&agent->ledger, agent->options.folder, error);
    if (rc < 0)
        return rc;
    if (agent->ledger.was_damaged)
        tw_log_line(TW_LOG_ERROR,
                    "the ledger in %s was damaged, and begins again; snapshots that were not "
                    "sent yet stay in the catalog",
                    agent->options.folder);
    TW_AUTO_CLOSE int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, agent->boot_id, sizeof agent->boot_id - 1) < 0)
        return tw_error_set(error, -errno, "cannot read the boot's id: %s; mount /proc",
                            strerror(errno));
    agent->stop_fd = eventfd(0, EFD_CLOEXEC);
    return agent->stop_fd < 0
               ? tw_error_set(error, -errno, "cannot make an eventfd: %s", strerror(errno))
               : 0;
}

int tw_agent_new(struct tw_agent **out, const struct tw_agent_options *options,
                 struct tw_error *error) {
    struct tw_agent *agent = malloc(sizeof *agent);
    if (!agent)
        return tw_error_no_memory(error);
    *agent = (struct tw_agent){.options = *options,
                               .mutex = PTHREAD_MUTEX_INITIALIZER,
                               .stop_fd = -1,
                               .read_pause_ms = TW_NEVER,
                               .may_read_announcements = true};
    agent->options.bus.patience_ms = PATIENCE_MS;
    tw_backoff_init(&agent->backoff, tw_random_fresh());
    const int rc = prepare(agent, error);
    if (rc < 0)
        tw_agent_free(agent);
    else
        *out = agent;
    return rc;
}

void tw_agent_free(struct tw_agent *agent) {
    if (!agent)
        return;
    tw_uploader_abandon(agent);
    tw_bus_free(agent->bus);
    tw_daemon_deinit(&agent->daemon);
    tw_ledger_deinit(&agent->ledger);
    tw_close_slot(&agent->stop_fd);
    free(agent);
}
