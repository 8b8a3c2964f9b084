/* Records itself, and so uses all three libraries. It writes 6 events: before, in and after main.
 */
#include <stdio.h>
#include <stdlib.h>
#include <tracewire-consumer.h>
#include <tracewire.h>

__attribute__((constructor)) static void begin(void) {
    char message[256];
    if (tw_consumer_record_self("self.pftrace", NULL, message, sizeof message) < 0) {
        (void)fprintf(stderr, "%s\n", message);
        exit(1);
    }
    TW_SLICE("life", "constructor");
}

__attribute__((destructor)) static void end(void) {
    TW_SLICE("life", "destructor");
}

int main(void) {
    TW_SLICE("life", "main");
    return 0;
}
