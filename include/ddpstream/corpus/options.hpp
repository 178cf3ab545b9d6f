#pragma once

#include <optional>
#include <string>

#include "ddpstream/core/index.hpp"

namespace ddpstream {

struct TokenOptions {
  /// The token that ends a document in a file without an index, such as GPT-2's 50256. It is part
  /// of that document. With -1, each file is one document.
  std::optional<Index> eos{};

  /// The size of a token in a file that has no header either: 1, 2, 4 or 8. The default is 2.
  std::optional<Index> token_bytes{};

  /// The folder for the documents' offsets. The default is that of a table.
  std::string cache{};
};

}  // namespace ddpstream
