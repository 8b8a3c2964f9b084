#include "producer/agent/source.h"

#include <limits.h>
#include <pthread.h>

#include "common/sampling/fields.h"
#include "common/sampling/filter.h"
#include "common/wire/reader.h"
#include "producer/agent/sampling/capture.h"
#include "producer/agent/sampling/sampler.h"
#include "producer/agent/sampling/self.h"
#include "producer/agent/sampling/signals.h"
#include "producer/sdk/runtime.h"

struct session {
    const struct tw_sample_plan *plan;
    uint64_t instance; /* 0 unless it is running */
    const struct tw_id_list *only;
    struct tw_own_sampler *sampler;
};

static struct tw_data_source *source;
static _Atomic bool is_exiting;

/* The SDK's thread changes the sessions; an exiting thread and a forked child's use them too. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct session sessions[TW_MAX_INSTANCES];

#define FOR_EACH_SESSION(session)                                                                  \
    for (struct session * (session) = sessions; (session) < sessions + TW_MAX_INSTANCES;           \
         (session)++)

static struct session *session_of(const struct tw_instance_info *info) {
    return &sessions[info->instance % TW_MAX_INSTANCES];
}

/* ---- What a session asks for ---- */

static int check_plan(const struct tw_sample_plan *plan, struct tw_error *error) {
    const struct tw_sample_trigger *trigger = plan->triggers;
    if (plan->n_triggers != 1 || trigger->kind != TW_TRIGGER_TIMER)
        return tw_error_set(error, -ENOTSUP,
                            "the agent takes one timer trigger, such as timer:250hz; for others, "
                            "use tracewire.sampler");
    if (trigger->action.has_kernel_stack || trigger->action.has_thread_state ||
        trigger->action.n_counters > 0 || plan->records_switches || plan->cpus.count > 0)
        return tw_error_set(
            error, -ENOTSUP,
            "the agent records no kernel stacks, thread states, counters or "
            "switches, and cannot choose CPUs; drop them, or use tracewire.sampler");
    return 0;
}

/* A pid stands for its descendants too. */
static struct tw_verdict judge_lineage(const struct tw_filters *filters) {
    struct tw_verdict verdict = tw_filters_judge_pid(filters, tw_runtime_identity()->pid);
    TW_AUTO_BYTES struct tw_bytes status = {0};
    for (bool is_read = tw_self_read_path(&status, "/proc/self/status"); is_read;) {
        const long pid = strtol(tw_self_status_field(&status, "\nTgid:"), NULL, 10);
        const long parent = strtol(tw_self_status_field(&status, "\nPPid:"), NULL, 10);
        verdict.chosen |= tw_filters_judge_pid(filters, (int32_t)pid).chosen |
                          tw_filters_judge_pid(filters, (int32_t)parent).chosen;
        is_read = parent > 0 && tw_self_read_path(&status, "/proc/%ld/status", parent);
    }
    return verdict;
}

static bool choose_threads(struct session *session) {
    const struct tw_filters filters = tw_filters_of(session->plan);
    struct tw_verdict verdict = judge_lineage(&filters);
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof path - 1) > 0)
        tw_filters_judge_program(&filters, path, &verdict);
    tw_filters_judge_program(&filters, program_invocation_name, &verdict);
    const struct tw_id_list *tids = &session->plan->triggers[0].action.filter.tids;
    session->only = (verdict.chosen | filters.open) ? NULL : tids;
    return !verdict.excluded && (!session->only || tids->count > 0);
}

/* ---- Its life ---- */

static void start_sampler(struct session *session) {
    struct tw_error error;
    if (choose_threads(session) &&
        tw_own_sampler_start(&session->sampler, source, session->instance, session->plan,
                             session->only, &error) < 0)
        tw_data_source_notice(source, session->instance, error.text, TW_NOTICE_REFUSAL);
}

static void *on_setup(const struct tw_instance_info *info) {
    const struct tw_span config =
        tw_wire_find(tw_span_of(info->config, info->config_size), TW_SOURCE_SAMPLER_CONFIG).bytes;
    struct tw_sample_plan *plan = NULL;
    struct tw_error error;
    if (tw_sample_plan_load(&plan, config, &error) == 0 && check_plan(plan, &error) == 0)
        return plan;
    tw_sample_plan_free(plan);
    tw_data_source_notice(info->source, info->instance, error.text, TW_NOTICE_REFUSAL);
    return NULL;
}

static void on_start(const struct tw_instance_info *info) {
    if (!info->state)
        return;
    pthread_mutex_lock(&lock);
    *session_of(info) = (struct session){.plan = info->state, .instance = info->instance};
    start_sampler(session_of(info));
    pthread_mutex_unlock(&lock);
}

static void on_flush(const struct tw_instance_info *info) {
    pthread_mutex_lock(&lock);
    if (session_of(info)->sampler)
        tw_own_sampler_flush(session_of(info)->sampler);
    pthread_mutex_unlock(&lock);
}

static enum tw_stop_result on_stop(const struct tw_instance_info *info) {
    pthread_mutex_lock(&lock);
    struct tw_own_sampler *sampler = session_of(info)->sampler;
    *session_of(info) = (struct session){0};
    if (sampler)
        tw_own_sampler_stop(sampler);
    pthread_mutex_unlock(&lock);
    return TW_STOP_DONE;
}

static void on_destroy(const struct tw_instance_info *info) {
    if (!atomic_load(&is_exiting)) /* else a sampler may still be finishing */
        tw_sample_plan_free(info->state);
}

int tw_agent_source_register(void) {
    const struct tw_data_source_options options = {.size = sizeof options,
                                                   .name = "tracewire.agent",
                                                   .on_setup = on_setup,
                                                   .on_start = on_start,
                                                   .on_flush = on_flush,
                                                   .on_stop = on_stop,
                                                   .on_destroy = on_destroy};
    return tw_data_source_register(&source, &options);
}

/* The lock is let go, so that the SDK's thread is free to send the last notices. */
void tw_agent_source_finish(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec++;
    atomic_store(&is_exiting, true);
    FOR_EACH_SESSION(session) {
        if (pthread_mutex_clocklock(&lock, CLOCK_MONOTONIC, &deadline) != 0)
            return;
        struct tw_own_sampler *sampler = session->sampler;
        *session = (struct session){0};
        pthread_mutex_unlock(&lock);
        if (sampler)
            tw_own_sampler_finish(sampler, &deadline);
    }
}

void tw_agent_source_disown(void) {
    pthread_mutex_init(&lock, NULL);
    FOR_EACH_SESSION(session) {
        if (session->sampler)
            tw_own_sampler_disown(session->sampler);
        session->sampler = NULL;
    }
    tw_capture_disown();
    tw_signal_disown();
}

void tw_agent_source_resume(void) {
    tw_runtime_resume();
    pthread_mutex_lock(&lock);
    FOR_EACH_SESSION(session) {
        if (session->instance && !session->sampler)
            start_sampler(session);
    }
    pthread_mutex_unlock(&lock);
}
