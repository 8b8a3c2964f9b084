/* Calls in any order from producers, a relay and consumers, with hang-ups and deadlines between. */
#include <stdio.h>

#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "proto/perfetto/relay_port.pb.h"
#include "proto/tracewire/owned.pb.h"
#include "proto/tracewire/ports.pb.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/service/calls.h"
#include "tests/fuzz/service/chunks.h"

#define CONFIG                                                                                     \
    "buffers { size_kb: 8 } unique_session_name: 'session' "                                       \
    "data_sources { config { name: 'source' } producer_name_regex_filter: '[a-z]+(er|s)?' } "

enum {
    FIRST_ID = 1 /* of a buffer, a writer, an instance and a flush */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    calls_play(tw_span_of(data, size));
    return 0;
}

/* ---- Seeds. Fields that are put after a call are its arguments. ---- */

static struct tw_bytes seed;

#define NUMBER(field, value) tw_wire_put_varint(&seed, field##_tag, value)
#define TEXT(field, text) tw_wire_put_bytes(&seed, field##_tag, tw_span_of_text(text))
#define BEGIN(field) tw_wire_begin(&seed, field##_tag)

static void call(enum seat seat, enum tw_method method) {
    SCRIPT_STEP(&seed, CALL, (uint8_t)seat, (uint8_t)method, PLAINLY);
}

static void configure(enum tw_method method, enum manner manner, const char *config) {
    SCRIPT_STEP(&seed, CALL_WRAPPED, SEAT_CONSUMER, (uint8_t)method, (uint8_t)manner);
    stage_put_config(&seed, config);
}

static void offer_source(enum seat seat) {
    call(seat, TW_RPC_GET_ASYNC_COMMAND);
    SCRIPT_STEP(&seed, CALL_WRAPPED, (uint8_t)seat, TW_RPC_REGISTER_DATA_SOURCE, PLAINLY);
    TEXT(perfetto_DataSourceDescriptor_name, "source");
    NUMBER(perfetto_DataSourceDescriptor_will_notify_on_start, true);
    NUMBER(perfetto_DataSourceDescriptor_will_notify_on_stop, true);
    NUMBER(perfetto_DataSourceDescriptor_handles_incremental_state_clear, true);
}

static void join(enum seat seat, bool has_ledger) {
    SCRIPT_STEP(&seed, CALL, (uint8_t)seat, TW_RPC_INITIALIZE_CONNECTION,
                has_ledger ? WITH_MEMORY : PLAINLY);
    TEXT(perfetto_InitializeConnectionRequest_producer_name, "producer");
    NUMBER(perfetto_InitializeConnectionRequest_shared_memory_page_size_hint_bytes, 4096);
    NUMBER(perfetto_InitializeConnectionRequest_smb_scraping_mode, true);
    NUMBER(perfetto_InitializeConnectionRequest_producer_provided_shmem, has_ledger);
    if (has_ledger)
        SCRIPT_STEP(&seed, CALL, (uint8_t)seat, TW_RPC_ATTACH_LEDGER, WITH_LEDGER);
    offer_source(seat);
}

static void acknowledge(enum seat seat, enum tw_method method) {
    call(seat, method);
    if (method == TW_RPC_COMMIT_DATA)
        NUMBER(perfetto_CommitDataRequest_flush_request_id, FIRST_ID);
    else
        NUMBER(perfetto_InstanceId_instance_id, FIRST_ID);
}

static void write_samples(enum seat seat) {
    acknowledge(seat, TW_RPC_NOTIFY_STARTED);
    call(seat, TW_RPC_REGISTER_TRACE_WRITER);
    NUMBER(perfetto_TraceWriterRequest_trace_writer_id, FIRST_ID);
    NUMBER(perfetto_TraceWriterRequest_target_buffer, FIRST_ID);
    for (enum sample_chunk which = 0; which < N_SAMPLE_CHUNKS && seat != SEAT_RELAY; which++) {
        SCRIPT_STEP(&seed, WRITE_MEMORY, (uint8_t)seat, (uint8_t)which, 0, 0);
        put_sample_page(&seed, FIRST_ID, which);
    }
    call(seat, TW_RPC_COMMIT_DATA);
    for (enum sample_chunk which = 0; which < N_SAMPLE_CHUNKS; which++) {
        const size_t move = BEGIN(perfetto_CommitDataRequest_chunks_to_move);
        NUMBER(perfetto_ChunkToMove_page, which);
        NUMBER(perfetto_ChunkToMove_target_buffer, FIRST_ID);
        if (seat == SEAT_RELAY) {
            NUMBER(perfetto_ChunkToMove_chunk_incomplete, which == SAMPLE_OPEN);
            const size_t data = BEGIN(perfetto_ChunkToMove_data);
            put_sample_chunk(&seed, FIRST_ID, which);
            tw_wire_end(&seed, data);
        }
        tw_wire_end(&seed, move);
    }
    const size_t patch = BEGIN(perfetto_CommitDataRequest_chunks_to_patch);
    put_sample_patch(&seed, FIRST_ID, FIRST_ID);
    tw_wire_end(&seed, patch);
}

static void stop_and_read(enum seat producer, enum seat consumer) {
    call(consumer, TW_RPC_FLUSH);
    acknowledge(producer, TW_RPC_COMMIT_DATA);
    call(consumer, TW_RPC_DISABLE_TRACING);
    acknowledge(producer, TW_RPC_NOTIFY_STOPPED);
    call(consumer, TW_RPC_GET_TRACE_STATS);
    call(consumer, TW_RPC_READ_BUFFERS);
}

static void add_seed(size_t n_packets) {
    TW_FUZZ_CHECK(calls_play(tw_bytes_span(&seed)) == n_packets);
    tw_fuzz_add_seed(tw_bytes_span(&seed));
    tw_bytes_deinit(&seed);
}

static void add_detached_session(void) {
    join(SEAT_PRODUCER, false);
    call(SEAT_CONSUMER, TW_RPC_OBSERVE_EVENTS);
    NUMBER(perfetto_ObserveEventsRequest_events_to_observe, 7);
    configure(TW_RPC_ENABLE_TRACING, PLAINLY, CONFIG "deferred_start: true");
    call(SEAT_CONSUMER, TW_RPC_START_TRACING);
    write_samples(SEAT_PRODUCER);
    configure(TW_RPC_CHANGE_TRACE_CONFIG, PLAINLY, CONFIG "deferred_start: true");
    call(SEAT_CONSUMER, TW_RPC_DETACH);
    TEXT(perfetto_KeyRequest_key, "key");
    call(SEAT_OTHER_CONSUMER, TW_RPC_ATTACH);
    TEXT(perfetto_KeyRequest_key, "key");
    call(SEAT_OTHER_CONSUMER, TW_RPC_QUERY_SERVICE_STATE);
    stop_and_read(SEAT_PRODUCER, SEAT_OTHER_CONSUMER);
    call(SEAT_OTHER_CONSUMER, TW_RPC_FREE_BUFFERS);
    add_seed(N_SAMPLE_PACKETS);
}

static void add_cloned_session(void) {
    join(SEAT_PRODUCER, true);
    configure(TW_RPC_ENABLE_TRACING, PLAINLY,
              CONFIG "trigger_config { trigger_mode: CLONE_SNAPSHOT trigger_timeout_ms: 900000 "
                     "triggers { name: 'now' stop_delay_ms: 600000 max_per_24_h: 2 } }");
    write_samples(SEAT_PRODUCER);
    call(SEAT_OTHER_CONSUMER, TW_RPC_CLONE_SESSION);
    TEXT(perfetto_CloneSessionRequest_unique_session_name, "session");
    acknowledge(SEAT_PRODUCER, TW_RPC_COMMIT_DATA);
    call(SEAT_OTHER_CONSUMER, TW_RPC_READ_BUFFERS);
    call(SEAT_PRODUCER, TW_RPC_ACTIVATE_TRIGGERS);
    TEXT(perfetto_ActivateTriggersRequest_trigger_names, "now");
    call(SEAT_PRODUCER, TW_RPC_REPORT_PROBLEM);
    NUMBER(tracewire_ReportProblemRequest_instance_id, FIRST_ID);
    TEXT(tracewire_ReportProblemRequest_text, "problem");
    call(SEAT_PRODUCER, TW_RPC_DECLARE_CATEGORY);
    TEXT(tracewire_DeclareCategoryRequest_name, "category");
    call(SEAT_OTHER_CONSUMER, TW_RPC_FLUSH_SESSION);
    TEXT(tracewire_SessionRequest_name, "session");
    SCRIPT_STEP(&seed, SKIP_TIME, 0);
    SCRIPT_STEP(&seed, HANG_UP, SEAT_PRODUCER);
    add_seed(N_SAMPLE_PACKETS);
}

static void join_from_afar(void) {
    SCRIPT_STEP(&seed, CALL_WRAPPED, SEAT_RELAY, TW_RPC_INIT_RELAY, PLAINLY);
    TEXT(perfetto_SystemInfo_machine_name, "far");
    for (uint64_t phase = perfetto_SyncClockRequest_Phase_PING;
         phase <= perfetto_SyncClockRequest_Phase_UPDATE; phase++) {
        call(SEAT_RELAY, TW_RPC_SYNC_CLOCK);
        NUMBER(perfetto_SyncClockRequest_phase, phase);
        const size_t clock = BEGIN(perfetto_SyncClockRequest_clocks);
        NUMBER(perfetto_Clock_clock_id, TW_CLOCK_BOOTTIME);
        NUMBER(perfetto_Clock_timestamp, 1000 * phase);
        tw_wire_end(&seed, clock);
    }
    join(SEAT_RELAY, false);
}

static void add_relayed_session(void) {
    join_from_afar();
    configure(TW_RPC_ENABLE_TRACING, PLAINLY, CONFIG "trace_all_machines: true");
    write_samples(SEAT_RELAY);
    stop_and_read(SEAT_RELAY, SEAT_CONSUMER);
    add_seed(N_SAMPLE_PACKETS);
}

/* Each chunk is one fragment of zeros, which fills its page and is no packet. */
static void flood(enum seat seat, uint32_t n_chunks) {
    for (uint32_t id = 0; id < n_chunks; id++) {
        const struct tw_page_header page = {.word = TW_PAGE_ONE_CHUNK | TW_CHUNK_COMPLETE};
        const struct tw_chunk_header chunk = {id, FIRST_ID, 1};
        uint8_t length[TW_PADDED_BYTES];
        tw_varint_write_padded(length,
                               TW_SHM_MAX_PAGE_BYTES - sizeof page - sizeof chunk - sizeof length);
        SCRIPT_STEP(&seed, WRITE_MEMORY, (uint8_t)seat, 0, 0, 0);
        tw_bytes_append(&seed, &page, sizeof page);
        tw_bytes_append(&seed, &chunk, sizeof chunk);
        tw_bytes_append(&seed, length, sizeof length);
        call(seat, TW_RPC_COMMIT_DATA);
        const size_t move = BEGIN(perfetto_CommitDataRequest_chunks_to_move);
        NUMBER(perfetto_ChunkToMove_target_buffer, FIRST_ID);
        tw_wire_end(&seed, move);
    }
}

/* All seats have one pid, so the quiet producer is on another machine. */
static void add_flooded_session(unsigned share_percent) {
    join_from_afar();
    call(SEAT_PRODUCER, TW_RPC_INITIALIZE_CONNECTION);
    NUMBER(perfetto_InitializeConnectionRequest_shared_memory_page_size_hint_bytes,
           TW_SHM_MAX_PAGE_BYTES);
    offer_source(SEAT_PRODUCER);
    char config[256];
    snprintf(config, sizeof config,
             "buffers { size_kb: 512 } data_sources { config { name: 'source' } } "
             "trace_all_machines: true tracewire { producer_share_percent: %u }",
             share_percent);
    configure(TW_RPC_ENABLE_TRACING, PLAINLY, config);
    write_samples(SEAT_RELAY);
    flood(SEAT_PRODUCER, 20);
    stop_and_read(SEAT_RELAY, SEAT_CONSUMER);
    add_seed(share_percent > 0 ? N_SAMPLE_PACKETS : 0);
}

/* Their packets go to a file or a stream, so none is counted. */
static void add_drained_session(enum manner manner, const char *config) {
    join(SEAT_PRODUCER, true);
    configure(TW_RPC_ENABLE_TRACING, manner, config);
    if (manner != WITH_FILE) {
        call(SEAT_CONSUMER, TW_RPC_KEEP_SESSION);
        NUMBER(tracewire_ResumeRequest_grace_ms, 30000);
        call(SEAT_CONSUMER, TW_RPC_READ_TRACE);
        NUMBER(tracewire_ReadTraceRequest_follow, true);
    }
    write_samples(SEAT_PRODUCER);
    SCRIPT_STEP(&seed, WRITE_LEDGER, SEAT_PRODUCER, true, 4, 0, 1);
    SCRIPT_STEP(&seed, SKIP_TIME, 0);
    call(SEAT_CONSUMER, TW_RPC_ACKNOWLEDGE_TRACE);
    NUMBER(tracewire_AcknowledgeTraceRequest_offset, 100);
    SCRIPT_STEP(&seed, SKIP_TIME, 0);
    SCRIPT_STEP(&seed, SHUT_DOWN, 0);
    add_seed(0);
}

/* With no catalog its trace cannot be stored, which is a path of its own. */
static void add_owned_session(void) {
    join(SEAT_PRODUCER, true);
    call(SEAT_CONSUMER, TW_RPC_START_SESSION);
    TEXT(tracewire_StartSessionRequest_name, "session");
    const size_t config = BEGIN(tracewire_StartSessionRequest_trace_config);
    stage_put_config(&seed, CONFIG "tracewire { flight_recorder { trigger: 'now' } }");
    tw_wire_end(&seed, config);
    write_samples(SEAT_PRODUCER);
    static const enum tw_method methods[] = {TW_RPC_FIRE_TRIGGERS, TW_RPC_GET_SESSION_STATS,
                                             TW_RPC_STORE_SNAPSHOT, TW_RPC_STOP_SESSION};
    for (size_t i = 0; i < TW_COUNT(methods); i++) {
        call(SEAT_CONSUMER, methods[i]);
        TEXT(tracewire_SessionRequest_name, i == 0 ? "now" : "session");
        SCRIPT_STEP(&seed, SKIP_TIME, 0);
    }
    add_seed(0);
}

void tw_fuzz_seeds(void) {
    add_owned_session();
    add_detached_session();
    add_cloned_session();
    add_relayed_session();
    add_flooded_session(0);
    add_flooded_session(10);
    add_drained_session(WITH_FILE, CONFIG "write_into_file: true file_write_period_ms: 1000 "
                                          "compression_type: COMPRESSION_TYPE_DEFLATE");
    add_drained_session(PLAINLY, CONFIG "duration_ms: 60000 flush_period_ms: 1000 "
                                        "incremental_state_config { clear_period_ms: 2000 }");
}
