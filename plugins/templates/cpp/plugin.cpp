// The functions that plugin.wit declares. Their signatures are in generated/plugin.h.
//
// A function owns its arguments: it frees each one, or hands it on as its result. A result comes
// from malloc, and is freed for you. Strings are UTF-8, with a length and no closing zero.
//
// - To reject a record, call plugin_string_dup(error, "reason") and return false.
// - To read a setting, call wasmhost_plugin_config_get.
// - To write to the log, print to std::cerr.
//
// There are no exceptions. Where the standard library would throw one, the record is rejected.

#include <algorithm>
#include <string>
#include <string_view>

#include "generated/plugin.h"

// Copies an argument, and frees it.
static std::string take(plugin_string_t *argument) {
  std::string text(reinterpret_cast<char *>(argument->ptr), argument->len);
  plugin_string_free(argument);
  return text;
}

static void give(plugin_string_t *result, std::string_view text) {
  plugin_string_dup_n(result, text.data(), text.size());
}

bool exports_functions_my_function(plugin_string_t *text, plugin_string_t *result,
                                   plugin_string_t * /*error*/) {
  auto is_digit = [](char character) { return character >= '0' && character <= '9'; };
  std::string masked = take(text);
  std::replace_if(masked.begin(), masked.end(), is_digit, '#');
  give(result, masked);
  return true;
}
