#pragma once

#include "parsers/properties.hpp"
#include "support.hpp"

/// One of the examples, with a few bytes changed, removed, or spliced in from another.
inline std::string mutated(const std::vector<std::string>& examples, ds::Random& random) {
  const auto below = [&](std::size_t bound) {
    return static_cast<std::size_t>(random.below(static_cast<ds::Index>(bound)));
  };
  std::string text = examples[below(examples.size())];
  for (std::size_t edits = below(4); edits > 0; --edits) {
    const std::string& donor = examples[below(examples.size())];
    const std::string piece = below(4) == 0 ? std::string(1, static_cast<char>(below(256)))
                                            : donor.substr(below(donor.size()), below(5));
    text.replace(below(text.size() + 1), below(3), piece);
  }
  return text;
}

inline void check_mutations(const properties::Parser& parser) {
  ds::Random random{ds::detail::hash_key(parser.name)};
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    const std::string text = mutated(parser.examples, random);
    INFO(parser.name, ": ", text);
    REQUIRE_NOTHROW(accepted += parser.check(text) ? 1 : 0);
  }
  INFO(parser.name);
  CHECK(accepted > 500);
}
