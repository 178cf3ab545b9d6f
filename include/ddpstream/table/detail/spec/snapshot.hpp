#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/detail/base/percent.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/table/detail/base/scanner.hpp"

namespace ddpstream::detail {

/// The files that a table had when it was opened. Users store it, as text in ASCII.
struct Snapshot {
  static constexpr std::string_view tag = "ddpstream-snapshot-1\n";

  std::map<std::string, std::uint64_t> files;  ///< Fingerprints, by path below the table's folder.

  static Snapshot parse(std::string_view text) {
    Scanner in{text};
    in.require(in.accept_word(tag));
    Snapshot snapshot;
    while (in.at_digit()) {
      const auto fingerprint = parse_number<std::uint64_t>(in.take_while(is_digit));
      in.require(fingerprint && in.accept(" "));
      snapshot.files[percent_decoded(in.take_while([](char c) { return c != '\n'; }))] =
          fingerprint.value_or(0);
      in.expect("\n");
    }
    in.require(in.accept_word("end") && !snapshot.files.empty());
    if (in.done()) return snapshot;
    fail({quote(text),
          " is not the snapshot of a table, or is of a newer ddpstream; pass the whole "
          "snapshot that summarize returned"});
  }

  [[nodiscard]] std::string to_string() const {
    std::string text{tag};
    for (const auto& [path, fingerprint] : files) {
      text += std::to_string(fingerprint) + ' ' + percent_encoded(path) + '\n';
    }
    return text + "end";
  }
};

}  // namespace ddpstream::detail
