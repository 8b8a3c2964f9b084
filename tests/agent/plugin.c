/* Code that agent_host loads while it is sampled. */
#include "tests/profile/spin.h"

void plugin_spin(int64_t duration_us);

void plugin_spin(int64_t duration_us) {
    spin(duration_us);
}
