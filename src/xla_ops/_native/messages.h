// Fills what a check has found into the words that Python gave for it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "interface.h"

namespace xla_ops {

inline std::string decimal(int64_t high, uint64_t low) {
  __extension__ unsigned __int128 magnitude = static_cast<uint64_t>(high);
  magnitude = magnitude << 64 | low;
  if (high < 0) magnitude = -magnitude;
  std::string digits;
  do {
    digits.insert(digits.begin(), static_cast<char>('0' + magnitude % 10));
  } while (magnitude /= 10);
  return high < 0 ? "-" + digits : digits;
}

// As Python writes an index: a number, or a tuple if the batch has axes.
template <typename Shape>
std::string index_text(const Shape& batch, int64_t example, int64_t place) {
  std::string text = std::to_string(place);
  for (size_t axis = batch.size(); axis-- > 0;) {
    const int64_t length = std::max<int64_t>(batch[axis], 1);
    text = std::to_string(example % length) + ", " + text;
    example /= length;
  }
  return batch.size() ? "(" + text + ")" : text;
}

// `lines` has a message for each fault, with the places `{value}` and `{index}`.
template <typename Shape>
std::string message_for(const int64_t* finding, const Shape& batch, std::string_view lines) {
  for (int64_t line = 0; line < finding[XLA_OPS_FAULT]; ++line) {
    lines.remove_prefix(lines.find('\n') + 1);
  }
  std::string message(lines.substr(0, lines.find('\n')));
  const auto fill = [&](std::string_view name, const std::string& text) {
    const size_t place = message.find(name);
    if (place != std::string::npos) message.replace(place, name.size(), text);
  };
  fill("{value}", decimal(finding[XLA_OPS_VALUE_HIGH], finding[XLA_OPS_VALUE_LOW]));
  fill("{index}", index_text(batch, finding[XLA_OPS_EXAMPLE], finding[XLA_OPS_PLACE]));
  return message;
}

}  // namespace xla_ops
