/* tracewire open: hands a trace to Perfetto's UI, which runs in the browser and fetches it. */
#include <signal.h>

#include "common/base/clock.h"
#include "common/text/units.h"
#include "consumer/cli/analysis/input.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/open/browser.h"
#include "consumer/cli/open/format.h"
#include "consumer/cli/open/offer.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/usage.h"

enum {
    FLAG_NO_BROWSER = 'n',
    FLAG_PORT = TW_FLAG_LONG_ONLY,
    FLAG_TIMEOUT,
    DEFAULT_TIMEOUT_MS = 5 * 60 * 1000,
    TICK_MS = 100,
};

static const struct tw_usage usage = {
    .name = "open",
    .synopsis = "TRACE [--no-browser] [--port PORT] [--timeout DURATION]",
    .about =
        "Opens a trace in Perfetto's UI. It prints an address, starts $BROWSER or xdg-open on\n"
        "it, and serves the file on 127.0.0.1 until the UI has fetched it once. The UI runs\n"
        "in the browser, so the trace is not uploaded.",
    .flags =
        (const struct tw_flag[]){
            {FLAG_NO_BROWSER, "no-browser", NULL, "Only print the address, and wait"},
            {FLAG_PORT, "port", "PORT", "Listen here, not on 9001; 0 is any free port"},
            {FLAG_TIMEOUT, "timeout", "DURATION", "Wait this long, not 5m; 0 is for ever"},
            {0}},
    .examples = "  tracewire open app.pftrace\n"
                "  ssh -L 9001:127.0.0.1:9001 HOST tracewire open app.pftrace\n",
};

struct request {
    const char *path;
    uint16_t port;
    uint32_t timeout_ms;
    bool wants_browser;
};

static uint16_t parse_port(const char *text) {
    const unsigned long port = tw_is_whole_number(text) ? strtoul(text, NULL, 10) : ULONG_MAX;
    if (port > UINT16_MAX)
        tw_usage_fail(&usage, "--port takes a number from 0 to 65535");
    return (uint16_t)port;
}

static struct request parse(int argc, char **argv) {
    struct request request = {
        .port = TW_UI_PORT, .timeout_ms = DEFAULT_TIMEOUT_MS, .wants_browser = true};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == FLAG_NO_BROWSER)
            request.wants_browser = false;
        else if (key == FLAG_PORT)
            request.port = parse_port(arguments.value);
        else if (key == FLAG_TIMEOUT)
            request.timeout_ms = tw_arguments_duration_ms(&arguments, "--timeout");
        else if (!request.path)
            request.path = arguments.value;
        else
            tw_usage_fail_operand(&arguments);
    }
    if (!request.path)
        tw_usage_fail(&usage, "name the trace to open");
    return request;
}

/* Returns the browser, or 0. */
static pid_t announce(const struct tw_offer *offer, bool wants_browser) {
    char address[sizeof offer->path + 128];
    const int size = snprintf(address, sizeof address, "%s/#!/?url=http://127.0.0.1:%u%s",
                              TW_UI_ORIGIN, offer->port, offer->path);
    if (offer->port != TW_UI_PORT) {
        snprintf(address + size, sizeof address - (size_t)size, "&rpc_port=%u", offer->port);
        tw_warn("the UI reaches a port other than %d only with its flag for relaxing the content "
                "security policy; see %s/#!/flags",
                TW_UI_PORT, TW_UI_ORIGIN);
    }
    const pid_t browser = wants_browser ? tw_browser_start(address) : 0;
    tw_say("%s", browser ? "Opening this address in your browser:"
                         : "Open this address in a browser on this machine:");
    puts(address);
    fflush(stdout);
    return browser;
}

/* A transfer that has begun may outlast the timeout. */
static int wait_until_taken(struct tw_offer *offer, pid_t browser, uint32_t timeout_ms) {
    signal(SIGPIPE, SIG_IGN);
    const uint64_t deadline_ms = timeout_ms ? tw_monotonic_ms() + timeout_ms : UINT64_MAX;
    while (offer->state != TW_OFFER_TAKEN) {
        if (offer->state == TW_OFFER_WAITING && tw_monotonic_ms() >= deadline_ms)
            return tw_fail("the UI did not fetch the trace within %s; let the browser reach local "
                           "addresses if it asks, or drag the file onto %s",
                           tw_format_duration(timeout_ms * TW_NS_PER_MS).text, TW_UI_ORIGIN);
        if (tw_browser_has_failed(&browser))
            tw_warn("the browser did not start; open the address yourself, or set BROWSER");
        tw_offer_serve(offer, TICK_MS);
    }
    tw_say("The UI has the trace.");
    return TW_EXIT_SUCCESS;
}

int tw_command_open(int argc, char **argv) {
    const struct request request = parse(argc, argv);
    const struct tw_input input = tw_input_open(request.path);
    TW_AUTO_CLOSE int fd = input.fd;
    if (fd < 0)
        return TW_EXIT_FAILURE;
    TW_AUTO_OFFER struct tw_offer offer = {0};
    struct tw_error error;
    if (tw_format_check(fd, input.name, &error) < 0 ||
        tw_offer_init(&offer, tw_take_fd(&fd), input.name, request.port, &error) < 0)
        return tw_fail("%s", error.text);
    return wait_until_taken(&offer, announce(&offer, request.wants_browser), request.timeout_ms);
}
