/* Spends 120 ms in two functions, each inside a slice that has its name. */
#include <stdlib.h>
#include <tracewire.h>

#include "tests/profile/spin.h"

__attribute__((noinline)) static void parse(void) {
    spin(80000);
}

__attribute__((noinline)) static void render(void) {
    spin(40000);
}

int main(void) {
    if (tw_init(NULL) < 0)
        return EXIT_FAILURE;
    TW_BEGIN("test", "parse");
    parse();
    TW_END("test");
    TW_BEGIN("test", "render");
    render();
    TW_END("test");
    return EXIT_SUCCESS;
}
