#include "consumer/cli/analysis/input.h"

#include <fcntl.h>
#include <inttypes.h>

#include "common/text/text.h"
#include "consumer/cli/support/message.h"

struct tw_input tw_input_open(const char *path) {
    const bool is_piped = strcmp(path, "-") == 0;
    const struct tw_input input = {.fd = is_piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                  : open(path, O_RDONLY | O_CLOEXEC),
                                   .name = is_piped ? "standard input" : path};
    if (input.fd < 0) {
        const int code = -errno;
        tw_fail("cannot open %s: %s; %s", tw_printable(tw_span_of_text(input.name)).text,
                strerror(-code), tw_remedy(code, "give the path of a trace that you may read"));
    }
    return input;
}

void tw_input_warn_of_flaws(const struct tw_input *input, const struct tw_trace_flaws *flaws) {
    const struct tw_printable shown = tw_printable(tw_span_of_text(input->name));
    if (flaws->is_truncated)
        tw_warn("%s is cut short; it was read up to its last whole packet", shown.text);
    if (flaws->is_oversized)
        tw_warn("%s has a packet over the limit of 256 MiB at byte %" PRIu64
                ", or is damaged there; nothing after that was read",
                shown.text, flaws->good_bytes);
    else if (flaws->is_garbled)
        tw_warn("%s is damaged at byte %" PRIu64 "; nothing after that was read", shown.text,
                flaws->good_bytes);
    if (flaws->n_damaged_packets > 0)
        tw_warn("%s has damaged packets; skipped: %" PRIu64, shown.text, flaws->n_damaged_packets);
}
