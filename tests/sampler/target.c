/* sampler-target SCENE: says "ready", waits for SIGUSR1, and does a known amount of something. A
 * thread that spins prints "ROLE TID MILLISECONDS". */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    SPIN_MS = 60,
    MAX_CROWD = 300,
};

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static sigset_t go;

static long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void spin(const char *role, long ms) {
    const long began_ms = cpu_ms();
    while (cpu_ms() - began_ms < ms)
        for (volatile int i = 0; i < 200000; i++)
            continue;
    dprintf(STDOUT_FILENO, "%s %d %ld\n", role, gettid(), cpu_ms() - began_ms);
}

static void touch_pages(size_t count) {
    const size_t page_bytes = (size_t)getpagesize();
    char *const pages =
        mmap(NULL, count * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * page_bytes, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < count; i++)
        pages[i * page_bytes] = 1;
    munmap(pages, count * page_bytes);
}

static void say_ready(void) {
    dprintf(STDOUT_FILENO, "ready\n");
}

static void await_go(void) {
    say_ready();
    sigwait(&go, &(int){0});
    pthread_rwlock_unlock(&gate);
}

static void pass_gate(void) {
    pthread_rwlock_rdlock(&gate);
    pthread_rwlock_unlock(&gate);
}

static void *run_spinner(void *role) {
    pass_gate();
    spin(role, SPIN_MS);
    return NULL;
}

static void play_family(void) {
    pthread_t early, late;
    pthread_create(&early, NULL, run_spinner, "early");
    await_go();
    if (fork() == 0) {
        spin("child", SPIN_MS);
        _exit(0);
    }
    pthread_create(&late, NULL, run_spinner, "late");
    spin("first", SPIN_MS);
    pthread_join(early, NULL);
    pthread_join(late, NULL);
    wait(NULL);
}

static void *run_member(void *unused) {
    pass_gate();
    touch_pages(20);
    dprintf(STDOUT_FILENO, "member %d\n", gettid());
    return unused;
}

/* Starts threads until it is told to go, and so all through an attachment. */
static void play_crowd(void) {
    static pthread_t members[MAX_CROWD];
    size_t count = 0;
    say_ready();
    while (sigtimedwait(&go, NULL, &(struct timespec){.tv_nsec = 500000}) < 0)
        if (count < MAX_CROWD && pthread_create(&members[count], NULL, run_member, NULL) == 0)
            count++;
    pthread_rwlock_unlock(&gate);
    while (count > 0)
        pthread_join(members[--count], NULL);
}

static void ask_parent(void) {
    for (int i = 0; i < 300; i++)
        getppid();
}

int main(int argc, char **argv) {
    const char *const scene = argc > 1 ? argv[1] : "";
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    pthread_rwlock_wrlock(&gate);
    if (!strcmp(scene, "brief"))
        spin("brief", 20);
    else if (!strcmp(scene, "family"))
        play_family();
    else if (!strcmp(scene, "crowd"))
        play_crowd();
    else
        await_go();

    if (!strcmp(scene, "spin"))
        spin("first", SPIN_MS);
    if (!strcmp(scene, "faults"))
        touch_pages(3000);
    if (!strcmp(scene, "calls"))
        ask_parent();
    for (int i = 0; i < 20 && !strcmp(scene, "naps"); i++)
        usleep(1000);
    if (!strcmp(scene, "exec")) {
        spin("before", 20);
        execvp(argv[2], argv + 2);
    }
    _exit(0);
}
