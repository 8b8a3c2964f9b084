/* What faults_host writes if it is recorded from start to end, and its status if it is harmed. */
#pragma once

enum {
    N_ROUNDS = 300,
    EVENTS_PER_ROUND = 4,
    N_CHILD_EVENTS = N_ROUNDS * EVENTS_PER_ROUND,
    N_HOST_EVENTS = 4 * N_CHILD_EVENTS, /* with the child's */
};

enum {
    HARMED = 3
};
