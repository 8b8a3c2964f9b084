/* The categories in a data source's descriptor, as `tracewire status` shows them. */
#include <jansson.h>
#include <tracewire.h>

#include "common/wire/writer.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "tests/support/daemon.h"

static void put_category(struct tw_bytes *out, const char *name, const char *description,
                         const char *const *tags) {
    const size_t category =
        tw_wire_begin(out, perfetto_TrackEventDescriptor_available_categories_tag);
    tw_wire_put_bytes(out, perfetto_TrackEventCategory_name_tag, tw_span_of_text(name));
    if (description)
        tw_wire_put_bytes(out, perfetto_TrackEventCategory_description_tag,
                          tw_span_of_text(description));
    for (; *tags; tags++)
        tw_wire_put_bytes(out, perfetto_TrackEventCategory_tags_tag, tw_span_of_text(*tags));
    tw_wire_end(out, category);
}

static void offer_categories(void) {
    TW_AUTO_BYTES struct tw_bytes out = {0};
    const size_t list =
        tw_wire_begin(&out, perfetto_DataSourceDescriptor_track_event_descriptor_tag);
    put_category(&out, "gpu", "Draws\033[2J", (const char *[]){"debug", "slow", NULL});
    put_category(&out, "net", NULL, (const char *[]){NULL});
    tw_wire_end(&out, list);
    const struct tw_data_source_options options = {
        .size = sizeof options, .name = "own", .descriptor = out.data, .descriptor_size = out.size};
    static struct tw_data_source *source;
    ck_assert_int_eq(tw_data_source_register(&source, &options), 0);
    ck_assert_int_eq(tw_init(NULL), 0);
}

TW_TEST(status_shows_tags_and_descriptions) {
    const struct tw_process daemon = tw_start_daemon("");
    offer_categories();
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status"), "gpu"));
    const char *text = tw_run_ok("tracewire status | tr -s ' '");
    TW_ASSERT_CONTAINS(text, tw_text(" %d gpu debug, slow Draws\\x1b[2J\n", getpid()));
    TW_ASSERT_CONTAINS(text, tw_text(" %d net", getpid()));

    json_auto_t *status = json_loads(tw_run_ok("tracewire status --json"), 0, NULL);
    TW_ASSERT_CONTAINS(tw_test_keep(json_dumps(status, JSON_COMPACT)),
                       "\"categories\":[\"gpu\",\"net\"],\"category_details\":["
                       "{\"name\":\"gpu\",\"tags\":[\"debug\",\"slow\"],"
                       "\"description\":\"Draws\\u001B[2J\"},"
                       "{\"name\":\"net\",\"tags\":[],\"description\":\"\"}]");
    tw_stop_daemon(daemon);
}
