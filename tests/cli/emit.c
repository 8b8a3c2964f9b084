/* cli_emit COUNT [stay|now]: writes COUNT instants once it is being recorded. With `stay` it then
 * says "emitted" and waits for a signal. With `now` it does not wait to be recorded. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tracewire.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 2 || tw_init(NULL) < 0)
        return EXIT_FAILURE;
    const long count = strtol(argv[1], NULL, 10);
    const char *mode = argc > 2 ? argv[2] : "";
    while (count > 0 && strcmp(mode, "now") != 0 && !TW_ENABLED("test"))
        usleep(1000);
    for (long i = 0; i < count; i++)
        TW_INSTANT("test", "tick");
    if (strcmp(mode, "stay") == 0) {
        puts("emitted");
        fflush(stdout);
        pause();
    }
    return EXIT_SUCCESS;
}
