/* A real ssh server that listens on no port: ssh runs it on a pipe, as its ProxyCommand. */
#pragma once

/* Makes keys and configurations, and sets TRACEWIRE_SSH, so that any host name leads to this
 * machine, with the test's PATH and consumer socket. Skips the test without OpenSSH. */
void tw_set_up_ssh(void);
