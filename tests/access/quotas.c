/* Each quota stops its user, and nobody else. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/access/rig.h"

TW_TEST(sessions_and_buffers_are_limited_and_come_back) {
    const struct tw_process daemon =
        tw_start_daemon("--max-user-sessions 2 --max-user-buffers 3mb");
    struct link *user = as_local(OTHER_UID);
    ck_assert_str_eq(start_as(user, "a", "buffers { size_kb: 2048 }"), "");
    TW_ASSERT_CONTAINS(start_as(user, "b", "buffers { size_kb: 2048 }"), "--max-user-buffers");
    TW_ASSERT_CONTAINS(text_in(link_call(user, TW_RPC_CLONE_SESSION, number_field(1, 1)), 2),
                       "--max-user-buffers");
    ck_assert_str_eq(
        start_as(user, "b", "buffers { size_kb: 64 } tracewire { max_backlog_kb: 1000000 }"), "");
    TW_ASSERT_CONTAINS(start_as(user, "c", "buffers { size_kb: 64 }"), "--max-user-sessions");
    ck_assert_str_eq(start_as(as_local(OTHER_UID + 1), "other", ONE_BUFFER), "");
    ck_assert_str_eq(start_as(open_link(), "admin", "buffers { size_kb: 8192 }"), "");
    ck_assert_str_eq(ask_of_session(user, TW_RPC_STOP_SESSION, "a"), "");
    link_call(user, TW_RPC_FREE_BUFFERS, NOTHING);
    ck_assert_str_eq(start_as(user, "c", "buffers { size_kb: 2048 }"), "");
    ck_assert_str_eq(audited("count(*)", "action = 'quota'"), "3");
    end_scenario(daemon);
}

TW_TEST(a_clone_counts_while_it_waits_for_its_flush) {
    const struct tw_process daemon = tw_start_daemon("--max-user-buffers 2mb");
    struct producer *slow = producer_with_source("slow", NOTHING);
    struct link *user = as_local(OTHER_UID), *cloner = as_local(OTHER_UID);
    const char *config = "buffers { size_kb: 1024 } flush_timeout_ms: 600000 " WANT_SOURCE;
    ck_assert_str_eq(start_as(user, "a", config), "");
    const uint64_t cloning = link_send(cloner, TW_RPC_CLONE_SESSION, number_field(1, 1), -1);
    link_call(cloner, TW_RPC_PING, NOTHING);
    TW_ASSERT_CONTAINS(start_as(user, "b", "buffers { size_kb: 64 }"), "--max-user-buffers");
    producer_ack_flush(slow);
    ck_assert_str_eq(text_in(link_wait(cloner, cloning).result, 2), "");
    link_close(slow->link);
    end_scenario(daemon);
}

static const char *ping(struct link *link) {
    return reason_in(link_wait(link, link_send(link, TW_RPC_PING, NOTHING, -1)));
}

TW_TEST(a_connection_too_many_is_told_why) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("--max-user-connections 1");
    tw_issue("bob", "recorder");
    ck_assert_str_eq(ping(as_remote(daemon, "alice")), "");
    TW_ASSERT_CONTAINS(ping(as_remote(daemon, "alice")), "--max-user-connections");
    ck_assert_str_eq(ping(as_remote(daemon, "bob")), "");
    const struct tw_outcome outcome =
        tw_run("tracewire --remote %s --credentials alice sessions", daemon.address);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 1).err, "--max-user-connections");
    end_scenario(daemon.process);
}

TW_TEST(a_consumer_past_the_daemons_own_limit_is_audited) {
    const struct tw_process daemon = tw_start_daemon("--max-sessions 1");
    for (int i = 0; i < 2 + 256; i++)
        open_link();
    ck_assert_int_ne(tw_run("tracewire status").status, 0);
    end_scenario(daemon);
    TW_ASSERT_CONTAINS(ask("SELECT detail FROM audit WHERE action = 'connect'"), "--max-sessions");
}

TW_TEST(a_producer_past_its_users_shared_memory_is_left_out) {
    const struct tw_process daemon = tw_start_daemon("--max-user-shared-memory 4kb");
    link_next_as(OTHER_UID);
    producer_with_source("greedy", NOTHING);
    TW_ASSERT_CONTAINS(notices_of(consumer_with_session(PLAIN_CONFIG)), "--max-user-shared-memory");
    end_scenario(daemon);
}

TW_TEST(one_user_cannot_take_every_producers_place) {
    const struct tw_process daemon = tw_start_daemon("--max-user-producers 1");
    link_next_as(OTHER_UID);
    producer_with_source("first", NOTHING);
    ck_assert_int_eq(seteuid(OTHER_UID), 0);
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s",
             strrchr(tw_text("%s", getenv("PERFETTO_PRODUCER_SOCK_NAME")), '/') + 1);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    ck_assert_int_eq(seteuid(0), 0);
    ck_assert_int_eq(read(fd, &(char){0}, 1), 0);
    close(fd);
    link_next_as(OTHER_UID + 1);
    producer_with_source("another user's", NOTHING);
    TW_ASSERT_CONTAINS(end_scenario(daemon), "--max-user-producers");
}
