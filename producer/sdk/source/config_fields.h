/* The fields of DataSourceConfig that the SDK reads, straight from the encoding. */
#pragma once

enum tw_config_field {
    TW_CONFIG_NAME = 1,
    TW_CONFIG_TARGET_BUFFER = 2,
    TW_CONFIG_SESSION_ID = 4,
    TW_CONFIG_STOP_TIMEOUT_MS = 7,
    TW_CONFIG_TRACK_EVENT = 113,
    TW_CONFIG_INTERCEPTOR = 115,
};
