/* A plugin that knows nothing of its host. It is built once for each COLOUR. */
#include <tracewire.h>

static int work(void) {
    const int rc =
        tw_init(&(struct tw_options){.size = sizeof(struct tw_options), .wait_ms = 60000});
    TW_SLICE("plugin." COLOUR, COLOUR, TW_STR("colour", COLOUR));
    return rc;
}

__attribute__((visibility("default"))) int (*const plugin_work)(void) = work;
