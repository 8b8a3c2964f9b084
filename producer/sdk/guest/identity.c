#include "producer/sdk/guest/identity.h"

#include <errno.h>
#include <string.h>

#include "common/base/random.h"

static void set_name(struct tw_identity *identity, const char *name) {
    const size_t size = strnlen(name, sizeof identity->name - 1);
    memcpy(identity->name, name, size);
    identity->name[size] = '\0';
}

void tw_identity_init(struct tw_identity *identity, const char *name) {
    identity->is_name_chosen = name != NULL;
    if (name)
        set_name(identity, name);
    tw_identity_renew(identity);
}

void tw_identity_renew(struct tw_identity *identity) {
    identity->pid = identity->own_pid = getpid();
    identity->uuid = tw_random_fresh() >> 2 | UINT64_C(1) << 62; /* nine bytes as a varint */
    /* From argv[0] as it is now, since servers retitle their workers. */
    if (!identity->is_name_chosen)
        set_name(identity, basename(program_invocation_name));
}
