#include "consumer/cli/fleet/support/config.h"

int tw_fleet_config_build(struct tw_bytes *encoded, const struct tw_config_request *request,
                          struct tw_error *error) {
    struct tw_session_config config = {0};
    const int rc = tw_session_config_build(&config, request, error);
    *encoded = config.encoded;
    if (rc < 0)
        return rc;
    if (config.only_activates || config.triggers != TW_CONFIG_NO_TRIGGERS)
        return tw_error_set(error, -EINVAL,
                            "a fleet's config cannot have trigger_config or activate_triggers; use "
                            "'tracewire fleet start NAME --snapshot-on TRIGGER'");
    if (config.is_rotated || config.own_path.size > 0)
        return tw_error_set(error, -EINVAL,
                            "each host uploads one trace, so a fleet's config cannot have rotation "
                            "or output_path; remove that");
    return 0;
}
