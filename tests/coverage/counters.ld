/* Gives gcov's counters whole pages of their own, for counters.c to map. */
SECTIONS {
  .counters (NOLOAD) : ALIGN(CONSTANT(MAXPAGESIZE)) {
    HIDDEN(tw_counters_begin = .);
    *(.bss.__gcov0.*)
    . = ALIGN(CONSTANT(MAXPAGESIZE));
    HIDDEN(tw_counters_end = .);
  }
} INSERT BEFORE .bss;
