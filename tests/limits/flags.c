/* Command lines at their limits and past them. With --help at its end a line is parsed, values
 * included, and not carried out, so no test here reaches a service or a network. */
#include "tests/limits/bound.h"

#define SAMPLE(form) "tracewired --sample " form " --help"
#define JOINED(separator, part) "$(repeat " part " | paste -sd" separator ")"
#define AGENT "tracewire fleet agent "

static const struct tw_bound bounds[] = {
    {{"`-b`", "Under 4 GiB"}, 4194303, {"tracewire record -b ${n}kb --help", 2, "less than 4gb"}},
    {{"`-t`", "7 days"}, 7, {"tracewire record -t ${n}d --help", 2, "7d at most"}},
    {{"time-out", "49 days"}, 49, {"tracewire record --reconnect ${n}d --help", 2, "49d at most"}},
    {{"--process", "64"},
     64,
     {"tracewire report --process $(seq -s, $n) --help", 2, "at most 64 names"}},
    {{"--category", "64"},
     64,
     {"tracewire export $(repeat --category=a) --help", 2, "at most 64 names"}},
    {{"Sessions, with clones", "256"},
     1000000,
     {"tracewired --max-sessions $n --help", 2, "from 1 to 1000000"}},
    {{"handshake", "10 s"}, 3600, {"tracewired --handshake-timeout ${n}s --help", 2, "to 1h"}},
    {{"Listening sockets", "16"},
     16,
     {"tracewired $(repeat --listen=127.0.0.1:0) --help", 2, "at most 16"}},
    {{"Triggers; counters", "16;"}, 16, {SAMPLE(JOINED(",", "timer:1hz")), 2, "16 triggers"}},
    {{"counters of an action", "8;"},
     8,
     {SAMPLE("timer:1hz=" JOINED("+", "count:page-faults")), 2, "over 8 counters"}},
    {{"entries of a list", "1,024"},
     1024,
     {SAMPLE("timer:1hz=" JOINED("+", "pid:1")), 2, "over 1024 entries"}},
    {{"Frequency", "1 kHz for every thread"}, 1000, {SAMPLE("threads:${n}hz"), 2, "at most 1000"}},
    {{"threshold", "1 hour"}, 3600, {SAMPLE("wait:${n}s"), 2, "at most 3600000000"}},
#if TW_HAS_TLS
    {{"certificate's name", "64 characters"},
     64,
     {"[ -d ca ] || tracewire cert new-ca ca; tracewire cert issue ca $name -o $n", 2, "1 to 64"}},
#endif
#ifdef TW_HAS_FLEET
    {{"Name of a host", "100 bytes"},
     100,
     {"tracewire fleet record --host $name --help", 2, "1 to 100"}},
    {{"a label", "200 bytes"},
     200,
     {"name=$name; " AGENT "--label k=${name#00} --help", 2, "within 200 bytes"}},
    {{"--label", "64"}, 64, {AGENT "$(seq -f --label=%g=v $n) --help", 2, "at most 64 times"}},
    {{"--allow-source", "64"},
     64,
     {AGENT "$(repeat --allow-source=a) --help", 2, "at most 64 times"}},
#endif
};

TW_TEST_ROWS(a_flag_is_taken_at_a_limit_and_refused_past_it, TW_COUNT(bounds)) {
    tw_assert_bound(bounds[row]);
}

#define HUGE "99999999999999999999999"
/* Port 1 of loopback, which is not dialled: each of these is refused first. */
#define HOSTS "tracewire fleet hosts --nats nats://127.0.0.1:1"

static const struct tw_refusal excesses[] = {
    {"tracewired --max-producers " HUGE, 2, "from 1 to 1000000"},
    {"tracewired --keep-sessions " HUGE, 2, "under 2^63"},
    {"tracewire record -b " HUGE "gb", 2, "too large a size"},
    {"tracewire report --from " HUGE "d a", 2, "292 years"},
    {"tracewire trigger $(printf %0256d 0)", 1, "use 1 to 255"},
    {"PERFETTO_CONSUMER_SOCK_NAME=/$(printf %0107d 0) tracewire status", 1, "107 bytes"},
    {"PERFETTO_PRODUCER_SOCK_NAME=$(seq -s, -f s%g 16) tracewired", 1, "at most 16"},
#if TW_HAS_TLS
    {"mkdir zeros && ln -s /dev/zero zeros/ca.pem && "
     "tracewired --listen 127.0.0.1:0 --credentials zeros",
     1, "in PEM form"},
#endif
#ifdef TW_HAS_FLEET
    {HOSTS "$(yes ,nats://127.0.0.1:1 | head -n 32 | tr -d '\\n')", 1, "at most 32"},
    {HOSTS " --nats-password-file /dev/zero", 1, "16384 bytes"},
    {HOSTS " --nats-creds /dev/zero", 1, "16384 bytes"},
    {"yes | " HOSTS " --nats-nkey /dev/stdin", 1, "16384 bytes"},
#endif
};

TW_TEST_ROWS(a_command_far_past_a_limit_is_refused_cheaply, TW_COUNT(excesses)) {
    tw_assert_refused(excesses[row]);
}
