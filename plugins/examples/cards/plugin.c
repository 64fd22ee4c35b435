// Finds payment card numbers in text: 13 to 19 digits, perhaps in groups with a space or a dash
// between them, that pass the Luhn check.

#include <ctype.h>

#include "generated/plugin.h"

enum { FEWEST_DIGITS = 13, MOST_DIGITS = 19, SHOWN_DIGITS = 4 };

static bool is_digit(const plugin_string_t *text, size_t at) {
  return at < text->len && isdigit(text->ptr[at]);
}

static bool passes_luhn(const plugin_string_t *text, const size_t *places, size_t count) {
  int sum = 0;
  for (size_t back = 0; back < count; back++) {
    int digit = (text->ptr[places[count - 1 - back]] - '0') << (back % 2);
    sum += digit > 9 ? digit - 9 : digit;
  }
  return sum % 10 == 0;
}

// Notes the places of the digits from `start` on. Gives how many make the longest card number.
static size_t find_card(const plugin_string_t *text, size_t start, size_t places[MOST_DIGITS]) {
  size_t longest = 0;
  for (size_t count = 0, at = start; count < MOST_DIGITS && is_digit(text, at);) {
    places[count++] = at++;
    if (is_digit(text, at)) {
      continue;
    }
    if (count >= FEWEST_DIGITS && passes_luhn(text, places, count)) {
      longest = count;
    }
    at += at < text->len && (text->ptr[at] == ' ' || text->ptr[at] == '-');
  }
  return longest;
}

void exports_functions_mask_cards(plugin_string_t *text, plugin_string_t *result) {
  // Cards are looked for in the original, since one may begin inside what only seemed to be one.
  plugin_string_dup_n(result, (const char *)text->ptr, text->len);
  size_t places[MOST_DIGITS];
  for (size_t at = 0; at < text->len; at++) {
    size_t count = at > 0 && is_digit(text, at - 1) ? 0 : find_card(text, at, places);
    for (size_t digit = 0; digit + SHOWN_DIGITS < count; digit++) {
      result->ptr[places[digit]] = '*';
    }
  }
  plugin_string_free(text);
}
