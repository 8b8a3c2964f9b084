#include "tests/remote/sshd.h"

#include "tests/support/process.h"

#define SSHD "/usr/sbin/sshd"

/* Root's sshd insists on /run/sshd, so it gets a /run of its own. */
#define WITH_OWN_RUN                                                                               \
    "unshare --mount sh -c 'mount -t tmpfs none /run && mkdir /run/sshd && exec \"$@\"' sh "

void tw_set_up_ssh(void) {
    const char *wrapper = geteuid() == 0 ? WITH_OWN_RUN : "";
    if (access(SSHD, X_OK) < 0 || tw_run("command -v ssh").status != 0)
        tw_test_skip("ssh and sshd");
    if (tw_run("%s true", wrapper).status != 0)
        tw_test_skip("a mount namespace");
    const char *here = tw_test_keep(getcwd(NULL, 0));
    tw_run_ok("for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key.key; done; "
              "echo \"test $(cat host.key.pub)\" > known_hosts");
    tw_write_file("sshd_config",
                  tw_text("HostKey %s/host.key\nAuthorizedKeysFile %s/user.key.pub\n"
                          "StrictModes no\nPermitUserRC no\nAuthenticationMethods publickey\n"
                          "SetEnv HOME=%s \"PATH=%s\" PERFETTO_CONSUMER_SOCK_NAME=%s\n",
                          here, here, here, getenv("PATH"), getenv("PERFETTO_CONSUMER_SOCK_NAME")));
    /* Another machine would be out of reach of our process group's signals. */
    tw_write_file("ssh_config",
                  tw_text("ProxyCommand setsid %s" SSHD " -i -f %s/sshd_config -E %s/sshd.log\n"
                          "IdentityFile %s/user.key\nIdentitiesOnly yes\nIdentityAgent none\n"
                          "UserKnownHostsFile %s/known_hosts\nHostKeyAlias test\nBatchMode yes\n"
                          "KexAlgorithms curve25519-sha256\n",
                          wrapper, here, here, here, here));
    setenv("TRACEWIRE_SSH", "ssh -F ssh_config", true);
}
