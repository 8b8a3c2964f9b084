#include "producer/probes/host/host.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <utlist.h>

#include "common/system/log.h"
#include "common/wire/reader.h"
#include "proto/perfetto/config/data_source_config.pb.h"

typedef void errand_fn(struct tw_probe *probe);

static struct {
    uv_loop_t loop;
    pthread_t thread;
    struct tw_probe *running;

    /* The SDK makes one call at a time. The two handles order these between the threads. */
    uv_async_t doorbell;
    uv_sem_t done;
    errand_fn *_Atomic errand;
    struct tw_probe *subject;
} host;

/* ---- On the loop's thread ---- */

static void tell(const struct tw_probe *probe, const char *text, uint64_t flags) {
    if (tw_data_source_notice(probe->source, probe->instance, text, flags) < 0)
        tw_log_line(TW_LOG_WARNING, "%s: %s", probe->type->name, text);
}

void tw_probe_warn(const struct tw_probe *probe, const char *format, ...) {
    char text[TW_NOTICE_MAX_BYTES + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tell(probe, text, 0);
}

void tw_probe_announce_tasks(const struct tw_probe *probe, const struct tw_task *tasks,
                             size_t n_tasks) {
    for (struct tw_probe *each = host.running; each && n_tasks > 0; each = each->next)
        if (each->session_id == probe->session_id && each->type->meet_tasks)
            each->type->meet_tasks(each, tasks, n_tasks);
}

static void start(struct tw_probe *probe) {
    struct tw_error error;
    probe->is_running = probe->type->start(probe, &error) == 0;
    if (probe->is_running)
        DL_APPEND(host.running, probe);
    else
        tell(probe, error.text, TW_NOTICE_REFUSAL);
}

static void flush(struct tw_probe *probe) {
    if (probe->is_running && probe->type->flush)
        probe->type->flush(probe);
}

static void clear_state(struct tw_probe *probe) {
    if (probe->is_running && probe->type->clear_state)
        probe->type->clear_state(probe);
}

/* The others may still meet tasks that this one is to name. */
static void stop(struct tw_probe *probe) {
    if (!probe->is_running)
        return;
    for (struct tw_probe *each = host.running; each; each = each->next)
        if (each->session_id == probe->session_id && each != probe)
            flush(each);
    flush(probe);
    DL_DELETE(host.running, probe);
    probe->type->stop(probe);
    probe->is_running = false;
}

static void leave_loop(struct tw_probe *none) {
    (void)none;
    uv_close((uv_handle_t *)&host.doorbell, NULL);
}

static void on_doorbell(uv_async_t *doorbell) {
    (void)doorbell;
    errand_fn *const errand = atomic_exchange(&host.errand, NULL);
    if (!errand)
        return;
    errand(host.subject);
    uv_sem_post(&host.done);
}

static void *run_loop(void *unused) {
    uv_run(&host.loop, UV_RUN_DEFAULT);
    return unused;
}

/* ---- On the SDK's thread ---- */

static void run_on_loop(errand_fn *errand, struct tw_probe *probe) {
    host.subject = probe;
    atomic_store(&host.errand, errand);
    uv_async_send(&host.doorbell);
    uv_sem_wait(&host.done);
}

static void *on_setup(const struct tw_instance_info *info) {
    const struct tw_probe_type *type = info->user;
    const struct tw_span whole = tw_span_of(info->config, info->config_size);
    /* A block that is given twice is merged, which for protobuf is to join its bytes. */
    struct tw_probe *probe = malloc(sizeof *probe + whole.size);
    if (!probe)
        return NULL;
    uint8_t *const block = (uint8_t *)(probe + 1), *end = block;
    struct tw_wire_reader reader = tw_wire_reader_of(whole);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number == type->config_field && field.bytes.data)
            end = mempcpy(end, field.bytes.data, field.bytes.size);
    *probe = (struct tw_probe){
        .type = type,
        .loop = &host.loop,
        .source = info->source,
        .instance = info->instance,
        .session_id = tw_wire_find(whole, perfetto_DataSourceConfig_tracing_session_id_tag).value,
        .config = tw_span_of(block, (size_t)(end - block))};
    return probe;
}

static void on_start(const struct tw_instance_info *info) {
    if (info->state)
        run_on_loop(start, info->state);
    else
        tw_data_source_notice(info->source, info->instance,
                              "not recorded: the probes are out of memory; free some",
                              TW_NOTICE_REFUSAL);
}

static void on_flush(const struct tw_instance_info *info) {
    if (info->state)
        run_on_loop(flush, info->state);
}

static void on_clear_state(const struct tw_instance_info *info) {
    if (info->state)
        run_on_loop(clear_state, info->state);
}

static enum tw_stop_result on_stop(const struct tw_instance_info *info) {
    if (info->state)
        run_on_loop(stop, info->state);
    return TW_STOP_DONE;
}

static void on_destroy(const struct tw_instance_info *info) {
    free(info->state);
}

/* ---- On the main thread ---- */

static int add_source(const struct tw_probe_type *type) {
    if (type->prepare)
        type->prepare();
    struct tw_data_source *source;
    const struct tw_data_source_options options = {.size = sizeof options,
                                                   .name = type->name,
                                                   .user = (void *)type,
                                                   .on_setup = on_setup,
                                                   .on_start = on_start,
                                                   .on_flush = on_flush,
                                                   .on_clear_state = on_clear_state,
                                                   .on_stop = on_stop,
                                                   .on_destroy = on_destroy};
    return tw_data_source_register(&source, &options);
}

int tw_host_start(const struct tw_probe_type *const *types, struct tw_error *error) {
    int rc = uv_loop_init(&host.loop);
    if (rc == 0)
        rc = uv_async_init(&host.loop, &host.doorbell, on_doorbell);
    if (rc == 0)
        rc = uv_sem_init(&host.done, 0);
    for (; rc == 0 && *types; types++)
        rc = add_source(*types);
    if (rc == 0)
        rc = -pthread_create(&host.thread, NULL, run_loop, NULL);
    if (rc < 0)
        return tw_error_set(error, rc,
                            "cannot start: %s; raise the limits on memory, threads and open files",
                            strerror(-rc));
    return 0;
}

void tw_host_stop(void) {
    run_on_loop(leave_loop, NULL);
    pthread_join(host.thread, NULL);
    uv_loop_close(&host.loop);
}
