/* A program that has connected through the SDK, passed a trace point, and waits to be ended. */
#include <tracewire.h>
#include <unistd.h>

int main(void) {
    if (tw_init(NULL) < 0)
        return 1;
    TW_INSTANT("bench", "ready");
    pause();
    return 0;
}
