/* Each family of counters, on files built for the purpose. */
#include "producer/probes/procfs/system/counters.h"
#include "producer/probes/procfs/system/hardware.h"
#include "tests/procfs/rig.h"

#define CPU "sys/devices/system/cpu/cpu"

static const struct {
    const char *setting;
    const char *files[4][2];
    const char *expected;
} cases[] = {
    {"meminfo_period_ms",
     {{"proc/meminfo", "MemTotal:  8000 kB\nActive: 5 kB\nActive(anon): 3 kB\nNovel: 1 kB\n"
                       "SReclaimable: 7 kB\nSUnreclaim: 8 kB\nCommitted_AS: 34359738367 kB\n"}},
     "1={1=1 2=8000} 1={1=7 2=5} 1={1=9 2=3} 1={1=23 2=7} 1={1=24 2=8} 1={1=28 2=34359738367}"},
    {"vmstat_period_ms",
     {{"proc/vmstat", "nr_free_pages 4\nnr_free_pages_blocks 9\npgalloc_dma32 6\noom_kill 0"}},
     "2={1=1 2=4} 2={1=145 2=6} 2={1=115 2=0}"},
    {"stat_period_ms",
     {{"proc/stat", "cpu  9 9 9 9 9 9 9 9 0 0\ncpu12 1 2 3 4 5 6 7 8 9 9\nintr 30 0 10 0 20\n"
                    "ctxt 5\nprocesses 77\nsoftirq 3 0 3\n"}},
     "3={1=12 2=10000000 3=20000000 4=30000000 5=40000000 6=50000000 7=60000000 8=70000000 "
     "9=80000000} 5=30 6={1=1 2=10} 6={1=3 2=20} 4=77 7=3 8={1=0 2=0} 8={1=1 2=3}"},
    {"buddyinfo_period_ms",
     {{"proc/buddyinfo",
       "Node 0, zone      DMA      1      0      3 \nNode 1, zone   Normal 4 \n"}},
     "12={1=0 2=DMA 3=1 3=0 3=3} 12={1=1 2=Normal 3=4}"},
    {"diskstat_period_ms",
     {{"proc/diskstats", " 254 0 vda 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17\n"
                         "   8 0 old 1 2 3 4 5 6 7 8 9 10 11\n"}},
     "13={1=vda 2=3 3=4 4=7 5=8 6=14 7=15 8=16 9=17} 13={1=old 2=3 3=4 4=7 5=8}"},
    {"psi_period_ms",
     {{"proc/pressure/cpu", "some avg10=1.50 avg60=0.00 avg300=0.00 total=12\n"},
      {"proc/pressure/memory", "some avg10=0.00 total=3\nfull avg10=0.00 total=2\n"}},
     "14={1=1 2=12000} 14={1=5 2=3000} 14={1=6 2=2000}"},
    {"slab_period_ms",
     {{"proc/slabinfo", "slabinfo - version: 2.1\n# name\n"
                        "dentry 120 126 192 21 2 : tunables 0 0 0 : slabdata 5 6 0\n"}},
     "18={1=dentry 2=2 3=6}"},
    {"devfreq_period_ms",
     {{"sys/class/devfreq/soc:bus/cur_freq", "400000000\n"}},
     "10={1=soc:bus 2=400000000}"},
    {"cpufreq_period_ms",
     {{CPU "10/cpufreq/scaling_cur_freq", "3000000\n"},
      {CPU "2/cpufreq/scaling_cur_freq", "1200000\n"},
      {CPU "0/cpufreq/scaling_cur_freq", "800000\n"},
      {CPU "1/cpufreq/scaling_cur_freq", "<unknown>\n"}},
     "11=800000 11=0 11=1200000 11=0 11=0 11=0 11=0 11=0 11=0 11=0 11=3000000"},
    {"thermal_period_ms",
     {{"sys/class/thermal/thermal_zone0/temp", "45900\n"},
      {"sys/class/thermal/thermal_zone0/type", "x86_pkg_temp\n"},
      {"sys/class/thermal/thermal_zone1/temp", "-5000\n"},
      {"sys/class/thermal/thermal_zone2/temp/unreadable", ""}},
     "15={1=thermal_zone0 2=45 3=x86_pkg_temp} 15={1=thermal_zone1 2=0 3=}"},
    {"cpuidle_period_ms",
     {{CPU "3/cpuidle/state1/time", "900\n"}, {CPU "3/cpuidle/state1/name", "haltpoll idle\n"}},
     "16={1=3 2={1=haltpoll idle 2=900}}"},
    {"gpufreq_period_ms",
     {{"sys/class/drm/card0/gt_act_freq_mhz", "350\n"},
      {"sys/class/drm/card1/device/pp_dpm_sclk", "0: 500Mhz \n1: 800Mhz *\n2: 2100Mhz \n"}},
     "17=350 17=800"},
};

_Static_assert(TW_COUNT(cases) == TW_N_COUNTER_FORMATS, "a case for each format, in their order");

static const char *sample(struct tw_counters *counters) {
    TW_AUTO_BYTES struct tw_bytes scratch = {0};
    TW_AUTO_BYTES struct tw_bytes out = {0};
    tw_counters_sample(counters, &scratch, &out);
    return tw_show(tw_bytes_span(&out));
}

TW_TEST_ROWS(a_family_is_read_from_its_files_or_said_to_be_absent, TW_COUNT(cases)) {
    struct tw_counters counters;
    struct tw_error error;
    ck_assert_int_eq(tw_counters_open(&counters, &tw_counter_formats[row], ".", &error), -ENOENT);
    TW_ASSERT_CONTAINS(error.text, tw_text("%s records nothing: cannot read", cases[row].setting));

    for (size_t i = 0; i < TW_COUNT(cases[row].files) && cases[row].files[i][0]; i++)
        tw_build_file(cases[row].files[i][0], cases[row].files[i][1]);
    ck_assert_int_eq(tw_counters_open(&counters, &tw_counter_formats[row], ".", &error), 0);
    ck_assert_str_eq(sample(&counters), cases[row].expected);
    ck_assert_str_eq(sample(&counters), cases[row].expected);

    /* Cut anywhere, a file still gives a well-formed message, which tw_show() checks. */
    for (off_t size = (off_t)strlen(cases[row].files[0][1]); size-- > 0;) {
        ck_assert_int_eq(truncate(cases[row].files[0][0], size), 0);
        sample(&counters);
    }
    tw_counters_close(&counters);
}

TW_TEST(cpus_keep_their_places_when_one_is_offline) {
    tw_build_file("proc/cpuinfo",
                  "processor\t: 0\nmodel\t\t: 85\nmodel name\t: Fast: 2 GHz\n\n"
                  "processor\t: 2\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
                  "CPU variant\t: 0x1\nCPU part\t: 0xd0c\nCPU revision\t: 3\n\nHardware\t: x\n");
    tw_build_file(CPU "0/cpufreq/scaling_available_frequencies", "800000 1200000 \n");
    tw_build_file(CPU "2/cpu_capacity", "512\n");
    TW_AUTO_BYTES struct tw_bytes out = {0};
    ck_assert_int_eq(tw_describe_cpus(".", &out), 0);
    ck_assert_str_eq(tw_show(tw_bytes_span(&out)),
                     "1={1=Fast: 2 GHz 2=800000 2=1200000} 1={1=unknown} "
                     "1={1=unknown 3=512 4={1=65 2=8 3=1 4=3340 5=3}}");
}

TW_TEST(interrupts_are_named_by_their_handlers) {
    tw_build_file("proc/interrupts",
                  "       CPU0   CPU1\n"
                  "  9:      1      0  IO-APIC   9-fasteoi   acpi\n"
                  "122:      0      0  PCI-MSI 16384-edge      PCIe PME, aerdrv\n"
                  "NMI:      0      0   Non-maskable interrupts\n");
    TW_AUTO_BYTES struct tw_bytes out = {0};
    ck_assert_int_eq(tw_describe_interrupts(".", &out), 0);
    ck_assert_str_eq(tw_show(tw_bytes_span(&out)), "1={1=9 2=acpi} 1={1=122 2=PCIe PME, aerdrv}");
}
