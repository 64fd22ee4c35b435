// A guest for tests: every type in both directions, and every way to misbehave.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "generated/plugin.h"

bool exports_functions_same_flag(bool value) { return value; }

void exports_functions_same_numbers(exports_functions_numbers_t *value,
                                    exports_functions_numbers_t *result) {
  *result = *value;
}

bool exports_functions_same_text(plugin_string_t *value, plugin_string_t *result) {
  if (value) {
    *result = *value;
  }
  return value;
}

uint32_t exports_functions_same_char(uint32_t value) { return value; }

exports_functions_colour_t exports_functions_same_colour(exports_functions_colour_t value) {
  return value;
}

void exports_functions_same_bytes(plugin_list_u8_t *value, plugin_list_u8_t *result) {
  *result = *value;
}

void exports_functions_same_times(exports_functions_tuple2_date_option_timestamp_t *value,
                                  exports_functions_tuple2_date_option_timestamp_t *result) {
  *result = *value;
}

void exports_functions_same_matrix(plugin_list_list_s16_t *value, plugin_list_list_s16_t *result) {
  *result = *value;
}

bool exports_functions_same_parcel(exports_functions_parcel_t *value,
                                   exports_functions_parcel_t *result) {
  if (value) {
    *result = *value;
  }
  return value;
}

static bool continues_character(uint8_t byte) { return (byte & 0xc0) == 0x80; }

// Reads the character at `*at`, and moves past it. The host sends only valid UTF-8.
static uint32_t next_character(const plugin_string_t *text, size_t *at) {
  uint32_t first = text->ptr[(*at)++];
  uint32_t character = first & (first < 0x80 ? 0x7f : first < 0xe0 ? 0x1f : 0x0f);
  while (*at < text->len && continues_character(text->ptr[*at])) {
    character = character << 6 | (text->ptr[(*at)++] & 0x3f);
  }
  return character;
}

uint32_t exports_functions_count_chars(plugin_string_t *text) {
  uint32_t count = 0;
  for (size_t at = 0; at < text->len; at++) {
    count += !continues_character(text->ptr[at]);
  }
  plugin_string_free(text);
  return count;
}

bool exports_functions_nth_char(plugin_string_t *text, uint8_t place, uint32_t *fallback,
                                plugin_tuple2_char32_list_bool_t *result, plugin_string_t *error) {
  uint32_t *characters = calloc(text->len + 1, sizeof(uint32_t));
  size_t count = 0;
  for (size_t at = 0; at < text->len;) {
    characters[count++] = next_character(text, &at);
  }
  const uint32_t *found = place < count ? &characters[place] : fallback;
  if (found) {
    *result = (plugin_tuple2_char32_list_bool_t){*found, {count ? malloc(count) : NULL, count}};
    for (size_t at = 0; at < count; at++) {
      result->f1.ptr[at] = characters[at] == *found;
    }
  } else {
    char reason[256];
    snprintf(reason, sizeof reason, "\"%.*s\" has no character %d", (int)text->len, text->ptr,
             place);
    plugin_string_dup(error, reason);
  }
  free(characters);
  plugin_string_free(text);
  return found;
}

uint64_t exports_functions_twice(uint64_t n) { return n * 2; }

static exports_functions_decimal_t negated(exports_functions_decimal_t amount) {
  int64_t carry = amount.unscaled_low == 0;
  return (exports_functions_decimal_t){-amount.unscaled_low, ~amount.unscaled_high + carry};
}

void exports_functions_negate(exports_functions_decimal_t *amount,
                              exports_functions_decimal_t *result) {
  *result = negated(*amount);
}

void exports_functions_negate_all(exports_functions_list_balance_t *balances,
                                  exports_functions_list_balance_t *result) {
  *result = *balances;
  for (size_t at = 0; at < result->len; at++) {
    if (result->ptr[at].map_value.is_some) {
      result->ptr[at].map_value.val = negated(result->ptr[at].map_value.val);
    }
  }
}

void exports_functions_repeat(plugin_string_t *text, uint32_t times, plugin_string_t *result) {
  result->len = text->len * times;
  result->ptr = result->len ? malloc(result->len) : NULL;
  for (size_t at = 0; at < result->len; at += text->len) {
    memcpy(result->ptr + at, text->ptr, text->len);
  }
  plugin_string_free(text);
}

bool exports_functions_setting(plugin_string_t *name, plugin_string_t *result) {
  bool is_set = wasmhost_plugin_config_get(name, result);
  plugin_string_free(name);
  return is_set;
}

uint32_t exports_functions_calls(void) {
  static uint32_t calls;
  return ++calls;
}

// Volatile, or the compiler would leave out what is done with them.
static volatile bool goes_on = true;
static void *volatile leaked;

static int descend(void) {
  volatile char frame[1024] = {1};
  return goes_on ? descend() + frame[0] : 0;
}

static bool is(const plugin_string_t *order, const char *word) {
  return order->len == strlen(word) && memcmp(order->ptr, word, order->len) == 0;
}

// Puts the first line of a file in the place of its path, which begins at `start`.
static void read_line(plugin_string_t *text, size_t start) {
  char path[256], line[256];
  snprintf(path, sizeof path, "%.*s", (int)(text->len - start), text->ptr + start);
  FILE *file = fopen(path, "r");
  if (!file || !fgets(line, sizeof line, file)) {
    perror(path);
    abort();
  }
  fclose(file);
  plugin_string_free(text);
  plugin_string_dup(text, line);
}

void exports_functions_obey(plugin_string_t *order, plugin_string_t *result) {
  if (is(order, "panic")) {
    fputs("told to\n", stderr);
    abort();
  } else if (is(order, "spin")) {
    while (goes_on) {
    }
  } else if (is(order, "recurse")) {
    descend();
  } else if (is(order, "hoard")) {
    leaked = malloc(1 << 30);
  } else if (is(order, "leak")) {
    leaked = memset(malloc(1 << 20), 1, 1 << 20);
  } else if (is(order, "flood")) {
    static const char noise[1 << 16] = "noise\n";
    while (goes_on) {
      wasmhost_plugin_log_write(&(plugin_string_t){(uint8_t *)noise, sizeof noise});
    }
  } else if (is(order, "chatter")) {
    for (int line = 0; line < 1000; line++) {
      fprintf(stderr, "line %d\n", line);
    }
  } else if (order->len > 5 && !memcmp(order->ptr, "read ", 5)) {
    read_line(order, 5);
  }
  *result = *order;
}

void exports_joined_merge(plugin_string_t *earlier, plugin_string_t *later,
                          plugin_string_t *result) {
  result->len = earlier->len + later->len;
  result->ptr = result->len ? malloc(result->len) : NULL;
  if (result->ptr) {
    memcpy(result->ptr, earlier->ptr, earlier->len);
    memcpy(result->ptr + earlier->len, later->ptr, later->len);
  }
  plugin_string_free(earlier);
  plugin_string_free(later);
}

bool exports_joined_step(plugin_string_t *state, plugin_string_t *part, plugin_string_t *result,
                         plugin_string_t *error) {
  bool is_bad = is(part, "bad");
  exports_joined_merge(state ? state : &(plugin_string_t){part->ptr, 0}, part, result);
  if (is_bad) {
    plugin_string_free(result);
    plugin_string_dup(error, "a bad part");
  }
  return !is_bad;
}

void exports_joined_finish(plugin_string_t *state, plugin_string_t *result) { *result = *state; }

void exports_running_scan(uint64_t *before, uint64_t n, plugin_tuple2_option_u64_u64_t *result) {
  uint64_t sum = (before ? *before : 0) + n;
  *result = (plugin_tuple2_option_u64_u64_t){{n != 0, sum}, sum};
}
