// libFuzzer's entry. PARSER names one of the parsers; `./dev fuzz` runs each in turn.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <ddpstream/core/launch.hpp>

#include "parsers/delta_log.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const properties::Parser parser = [] {
    const char* name = ddpstream::detail::variable("PARSER");
    std::vector<properties::Parser> parsers = properties::all();
    parsers.push_back(properties::delta_parser());
    for (const properties::Parser& known : parsers) {
      if (name != nullptr && known.name == name) return known;
    }
    throw std::invalid_argument{"PARSER does not name a parser"};
  }();
  if (size == 0) return 0;
  // The first byte may pick an example, and the rest then overwrites it from the second byte's
  // place.
  std::string text(data + 1, data + size);
  if (data[0] < parser.examples.size() && !text.empty()) {
    std::string example = parser.examples[data[0]];
    const std::size_t at = std::min<std::size_t>(data[1], example.size());
    text = example.replace(at, text.size() - 1, text, 1);
  }
  const std::vector<char> exact(text.begin(), text.end());  // With no terminator to read into.
  parser.check({exact.data(), exact.size()});
  return 0;
}
