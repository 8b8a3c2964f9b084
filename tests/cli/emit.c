/* cli_emit COUNT [stay]: writes COUNT instants once it is being recorded. With `stay` it then says
 * "emitted" and waits for a signal. */
#include <stdio.h>
#include <stdlib.h>
#include <tracewire.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 2 || tw_init(NULL) < 0)
        return EXIT_FAILURE;
    const long count = strtol(argv[1], NULL, 10);
    while (count > 0 && !TW_ENABLED("test"))
        usleep(1000);
    for (long i = 0; i < count; i++)
        TW_INSTANT("test", "tick");
    if (argc > 2) {
        puts("emitted");
        fflush(stdout);
        pause();
    }
    return EXIT_SUCCESS;
}
