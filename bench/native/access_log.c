// The access-log parser in C, as udfs.py builds it: for WebAssembly, and as a program that prints
// the seconds that it takes over the lines of a file.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "generated/plugin.h"

typedef exports_functions_request_t request;

// Takes all before `end` from the front of `rest`, and passes over `skipped` bytes more.
static plugin_string_t take(plugin_string_t *rest, char end, size_t skipped) {
  uint8_t *found = memchr(rest->ptr, end, rest->len);
  plugin_string_t field = {rest->ptr, found ? (size_t)(found - rest->ptr) : rest->len};
  size_t taken = field.len + skipped < rest->len ? field.len + skipped : rest->len;
  *rest = (plugin_string_t){rest->ptr + taken, rest->len - taken};
  return field;
}

static plugin_string_t copy(plugin_string_t text) {
  return (plugin_string_t){text.len ? memcpy(malloc(text.len), text.ptr, text.len) : NULL,
                           text.len};
}

static int64_t number(plugin_string_t digits) {
  uint64_t value = 0;
  for (size_t at = 0; at < digits.len && digits.ptr[at] != '-'; at++) {
    value = 10 * value + digits.ptr[at] - '0';
  }
  return (int64_t)value;
}

bool exports_functions_parse_access_log(plugin_string_t *line, request *parsed,
                                        plugin_string_t *error) {
  plugin_string_t rest = *line, client = take(&rest, ' ', 1);
  take(&rest, ' ', 1);
  plugin_string_t user = take(&rest, ' ', 2), time = take(&rest, ']', 3);
  plugin_string_t method = take(&rest, ' ', 1), path = take(&rest, ' ', 1);
  take(&rest, '"', 2);
  plugin_string_t status = take(&rest, ' ', 1), size = take(&rest, ' ', 1);
  if (size.len) {
    bool has_user = user.len != 1 || user.ptr[0] != '-';
    *parsed = (request){copy(client), {has_user, has_user ? copy(user) : user},
                        copy(time),   copy(method),
                        copy(path),   number(status),
                        number(size)};
  } else {
    *error = copy((plugin_string_t){(uint8_t *)"no size", 7});
  }
  free(line->ptr);
  return size.len;
}

#ifndef __wasm__
int main(int count, char **arguments) {
  FILE *file = fopen(arguments[count - 1], "r");
  char *text = NULL;
  size_t capacity;
  plugin_string_t rest = {.len = getdelim(&text, &capacity, 0, file)};
  rest.ptr = (uint8_t *)text;
  clock_t began = clock();
  for (request it; rest.len;) {
    plugin_string_t line = copy(take(&rest, '\n', 1)), error;
    if (!exports_functions_parse_access_log(&line, &it, &error)) {
      exit(1);
    }
    free(it.client.ptr), free(it.time.ptr), free(it.method.ptr), free(it.path.ptr);
    free(it.user.is_some ? it.user.val.ptr : NULL);
  }
  printf("%f\n", (double)(clock() - began) / CLOCKS_PER_SEC);
}
#endif
