#include "generated/plugin.h"

typedef exports_quiet_seen_t seen_t;
typedef exports_quiet_next_t next_t;

void exports_quiet_scan(seen_t *seen, int64_t second, next_t *next) {
  *next = (next_t){{true, {second, false}}, {false, 0}};
}

bool exports_quiet_timer(seen_t *seen, exports_quiet_timestamp_t *time) {
  time->micros_since_epoch = (seen->last + (seen->warned ? 6 : 3)) * 1000000;
  return true;
}

void exports_quiet_on_timer(seen_t *seen, next_t *next) {
  int64_t result = seen->warned ? -seen->last : seen->last;
  *next = (next_t){{!seen->warned, {seen->last, true}}, {true, result}};
}

void exports_quiet_migrate(int64_t last, seen_t *seen) { *seen = (seen_t){last, false}; }
