/* What many producers cost the service. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/service/rig/scenario.h"

enum {
    N_PRODUCERS = 80
};

static size_t count_allocated_pages(struct tw_region memory) {
    const size_t n_pages = memory.size / (size_t)getpagesize();
    unsigned char *states = tw_test_keep(malloc(n_pages));
    ck_assert_int_eq(mincore(memory.base, memory.size, states), 0);
    size_t count = 0;
    for (size_t i = 0; i < n_pages; i++)
        count += states[i] & 1;
    return count;
}

/* Half the limit has room for two descriptors a producer, but not for three. */
TW_TEST(a_scrape_allocates_no_memory_that_a_crowd_left_unused) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct rlimit limit = {5 * N_PRODUCERS, 5 * N_PRODUCERS};
    ck_assert_int_eq(prlimit(daemon.pid, RLIMIT_NOFILE, &limit, NULL), 0);
    struct producer *producers[N_PRODUCERS];
    for (size_t i = 0; i < N_PRODUCERS; i++)
        producers[i] = producer_with_source("one of many", NO_FLUSH);
    struct consumer *consumer = consumer_with_session(PLAIN_CONFIG);
    ck_assert(link_wait(consumer->link, consumer_send_flush(consumer, 0)).succeeded);
    for (size_t i = 0; i < N_PRODUCERS; i++) {
        producer_next(producers[i], START);
        ck_assert_uint_eq(count_allocated_pages(producers[i]->memory), 0);
    }
    end_scenario(daemon);
}
