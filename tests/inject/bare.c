/* A program with no libc, which therefore builds statically and for i386 anywhere. */
void wait_for_ever(void);

void wait_for_ever(void) {
    for (;;) {
#ifdef __i386__
        __asm__ volatile("mov $29, %%eax; int $0x80" ::: "eax"); /* pause */
#else
        __asm__ volatile("mov $34, %%eax; syscall" ::: "rax", "rcx", "r11");
#endif
    }
}
