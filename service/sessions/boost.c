/* The scheduling priority that sessions ask for the loop's thread. */
#include <errno.h>
#include <sched.h>
#include <sys/resource.h>

#include "service/sessions/sessions.h"

enum {
    MAX_NICE_BOOST = 20,
    MAX_FIFO_PRIORITY = 99
};

struct tw_boost {
    int policy;
    struct sched_param parameters;
    int nice;
};

static bool is_fifo(const perfetto_PriorityBoostConfig *wish) {
    return wish->policy == perfetto_PriorityBoostConfig_BoostPolicy_POLICY_SCHED_FIFO;
}

static bool is_valid(const perfetto_PriorityBoostConfig *wish) {
    if (is_fifo(wish))
        return wish->priority >= 1 && wish->priority <= MAX_FIFO_PRIORITY;
    return wish->policy == perfetto_PriorityBoostConfig_BoostPolicy_POLICY_SCHED_OTHER &&
           wish->priority <= MAX_NICE_BOOST;
}

static uint32_t strength_of(const perfetto_PriorityBoostConfig *wish) {
    return wish->priority + (is_fifo(wish) ? MAX_NICE_BOOST : 0);
}

/* On Linux these calls act on the calling thread alone. */
static int apply(const struct tw_boost *boost, struct tw_error *error) {
    if (sched_setscheduler(0, boost->policy, &boost->parameters) == 0 &&
        setpriority(PRIO_PROCESS, 0, boost->nice) == 0)
        return 0;
    return tw_error_set(error, -errno,
                        "priority_boost cannot be applied: %s; remove it, or give the service "
                        "CAP_SYS_NICE",
                        strerror(errno));
}

int tw_boost_update(struct tw_broker *broker, struct tw_error *error) {
    const perfetto_PriorityBoostConfig *strongest = NULL;
    for (const struct tw_session *session = broker->sessions; session; session = session->next) {
        const perfetto_PriorityBoostConfig *wish = &session->plan.config.priority_boost;
        if (!session->plan.config.has_priority_boost || tw_session_has_stopped(session))
            continue;
        if (!is_valid(wish))
            return tw_error_set(error, -EINVAL,
                                "priority_boost is invalid; use POLICY_SCHED_OTHER with a priority "
                                "up to 20, or POLICY_SCHED_FIFO with 1 to 99");
        if (!strongest || strength_of(wish) > strength_of(strongest))
            strongest = wish;
    }
    if (!broker->unboosted) {
        if (!(broker->unboosted = malloc(sizeof *broker->unboosted)))
            return tw_error_no_memory(error);
        broker->unboosted->policy = sched_getscheduler(0);
        broker->unboosted->nice = getpriority(PRIO_PROCESS, 0);
        sched_getparam(0, &broker->unboosted->parameters);
    }
    struct tw_boost boost = *broker->unboosted;
    if (strongest && is_fifo(strongest))
        boost = (struct tw_boost){SCHED_FIFO, {(int)strongest->priority}, boost.nice};
    else if (strongest)
        boost.nice = TW_MIN(boost.nice, -(int)strongest->priority);
    return apply(&boost, error);
}
