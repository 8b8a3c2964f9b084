/* Makes a host of the SDK out of the program that it is linked into. */
#include <stdlib.h>
#include <tracewire.h>

__attribute__((constructor)) static void start_sdk(void) {
    if (tw_init(NULL) < 0)
        abort();
}
