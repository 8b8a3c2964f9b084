/* A host's own functions, named as some inside the libraries are. None may clash or be called. */
#include <stdlib.h>

#define NAMESAKE(name)                                                                             \
    void name(void);                                                                               \
    void name(void) {                                                                              \
        abort();                                                                                   \
    }

NAMESAKE(pb_decode)
NAMESAKE(pb_encode)
NAMESAKE(tw_error_set)
NAMESAKE(tw_socket_connect)
