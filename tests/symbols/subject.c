/* Prints where its functions are, and waits. The tests compile it, each in its own way. */
#include <stdio.h>
#include <unistd.h>

static int hidden_work(int input) {
    return input * 3;
}

int main(void) {
    printf("hidden_work %p\nmain %p\nready\n", (void *)hidden_work, (void *)main);
    fflush(stdout);
    return pause();
}
