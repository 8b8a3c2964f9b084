/* What users may do to producers, and what producers may bring. */
#include <signal.h>

#include "common/ipc/socket.h"
#include "tests/access/rig.h"

static const char *ask_for_attach_server(struct link *user, pid_t pid) {
    return text_in(link_call(user, TW_RPC_OPEN_ATTACH_SERVER, number_field(1, (uint64_t)pid)), 2);
}

TW_TEST(only_its_user_or_an_admin_has_a_process_open_its_attach_server) {
    const struct tw_process daemon = tw_start_daemon("");
    struct link *stranger = as_local(OTHER_UID), *admin = open_link();
    const struct tw_process program = tw_spawn("exec cli_emit 1 stay");
    TW_WAIT_UNTIL(!*ask_for_attach_server(admin, program.pid));
    TW_ASSERT_CONTAINS(ask_for_attach_server(stranger, program.pid), "is another user's");
    ck_assert_str_eq(audited("uid, action", "outcome = 'refused'"),
                     tw_text("%d|OpenAttachServer", OTHER_UID));
    tw_signal_and_wait(program, SIGKILL);
    end_scenario(daemon);
}

static bool is_admitted_with_memory(uid_t uid, size_t size) {
    struct tw_region memory;
    TW_AUTO_CLOSE int fd = tw_region_create(&memory, "test", size);
    tw_region_deinit(&memory);
    link_next_as(uid);
    struct link *link = link_open(tw_producer_socket_name(), TW_PORT_PRODUCER);
    const struct tw_span hello =
        JOIN(number_field(1, 4096), text_field(3, "p"), number_field(6, 1));
    return link_wait(link, link_send(link, TW_RPC_INITIALIZE_CONNECTION, hello, fd)).succeeded;
}

TW_TEST(memory_that_producers_bring_counts_towards_their_users_quota) {
    const struct tw_process daemon = tw_start_daemon("--max-user-shared-memory 1mb");
    ck_assert(is_admitted_with_memory(OTHER_UID, 768 * TW_KIB));
    ck_assert(!is_admitted_with_memory(OTHER_UID, 512 * TW_KIB));
    ck_assert(is_admitted_with_memory(OTHER_UID, 256 * TW_KIB));
    ck_assert(is_admitted_with_memory(OTHER_UID + 1, 512 * TW_KIB));
    TW_ASSERT_CONTAINS(end_scenario(daemon), "--max-user-shared-memory");
}
