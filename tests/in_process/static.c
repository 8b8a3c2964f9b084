/* Linked statically. Waits for the end of its input. */
#include <stdio.h>

int main(void) {
    while (getchar() != EOF)
        continue;
    return 0;
}
