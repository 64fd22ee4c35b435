// The functions that plugin.wit declares. Their C signatures are in generated/plugin.h.
//
// A function owns its arguments: it frees each one, or hands it on as its result. A result comes
// from malloc, and is freed for you. Strings are UTF-8, with a length and no closing zero.
//
// - To reject a record, call plugin_string_dup(error, "reason") and return false.
// - To read a setting, call wasmhost_plugin_config_get.
// - To send an HTTP request, call wasmhost_plugin_http_send.
// - To write to the log, print to stderr.

#include "generated/plugin.h"

bool exports_functions_my_function(plugin_string_t *text, plugin_string_t *result,
                                   plugin_string_t *error) {
  (void)error;
  for (size_t at = 0; at < text->len; at++) {
    if (text->ptr[at] >= '0' && text->ptr[at] <= '9') {
      text->ptr[at] = '#';
    }
  }
  *result = *text;
  return true;
}
