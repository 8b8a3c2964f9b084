#include "tests/fuzz/files/streams.h"

#include <jansson.h>
#include <sys/mman.h>

#include "tests/fuzz/fuzz.h"

int tw_fuzz_file_of(struct tw_span content) {
    const int fd = memfd_create("input", MFD_CLOEXEC);
    TW_FUZZ_CHECK(pwrite(fd, content.data, content.size, 0) == (ssize_t)content.size);
    return fd;
}

void tw_fuzz_output_init(struct tw_fuzz_output *output) {
    output->file = open_memstream(&output->data, &output->size);
    TW_FUZZ_CHECK(output->file);
}

void tw_fuzz_output_deinit(struct tw_fuzz_output *output) {
    fclose(output->file);
    free(output->data);
}

struct tw_span tw_fuzz_output_span(struct tw_fuzz_output *output) {
    TW_FUZZ_CHECK(fflush(output->file) == 0);
    return tw_span_of(output->data, output->size);
}

bool tw_fuzz_is_inert(struct tw_span text) {
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t byte = text.data[i];
        if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f)
            return false;
    }
    return true;
}

bool tw_fuzz_is_json(struct tw_span text) {
    json_error_t error;
    json_t *value = json_loadb((const char *)text.data, text.size,
                               JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    /* JSON allows what Jansson does not here. */
    const bool is_json = value || json_error_code(&error) == json_error_null_byte_in_key;
    if (!is_json)
        fprintf(stderr, "line %d of the JSON: %s\n", error.line, error.text);
    json_decref(value);
    return is_json;
}
