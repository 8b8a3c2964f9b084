/* libtracewire-embed: the same service, inside the test's own process. */
#include <dirent.h>
#include <errno.h>
#include <tracewire-embed.h>

#include "tests/service/rig/consumer.h"

static void record_once(void) {
    struct tw_embed *embed;
    ck_assert_int_eq(tw_embed_start(&embed, NULL, NULL, 0), 0);
    struct producer *producer = producer_on(
        link_adopt(tw_embed_connect_producer(embed), TW_PORT_PRODUCER), "p", NOTHING, -1);
    producer_register(producer, SOURCE, NOTHING);
    struct consumer consumer = {.link =
                                    link_adopt(tw_embed_connect_consumer(embed), TW_PORT_CONSUMER)};
    consumer_enable(&consumer, PLAIN_CONFIG, -1);
    writer_write(producer_started_writer(producer), "embedded");
    consumer_stop(&consumer);
    ASSERT_READS(&consumer, "embedded");
    link_close(consumer.link);
    link_close(producer->link);
    tw_embed_stop(embed);
}

static int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (folder && readdir(folder))
        count++;
    ck_assert(folder && closedir(folder) == 0);
    return count;
}

TW_TEST(it_records_with_no_socket_and_leaves_nothing_behind) {
    record_once(); /* libuv keeps two descriptors from its first loop */
    const int before = count_descriptors();
    record_once();
    ck_assert_int_eq(count_descriptors(), before);
    ck_assert_str_eq(tw_run_ok("ls"), "");
}

TW_TEST(it_removes_its_socket_and_explains_one_that_it_cannot_make) {
    struct tw_embed *embed;
    struct tw_embed_options options = {.size = sizeof options, .producer_socket = "private.sock"};
    ck_assert_int_eq(tw_embed_start(&embed, &options, NULL, 0), 0);
    link_open("private.sock", TW_PORT_PRODUCER);
    tw_embed_stop(embed);
    ck_assert_int_ne(access("private.sock", F_OK), 0);

    char message[256];
    options.producer_socket = "absent/private.sock";
    ck_assert_int_eq(tw_embed_start(&embed, &options, message, sizeof message), -ENOENT);
    TW_ASSERT_CONTAINS(message, "choose a folder that exists");
}
