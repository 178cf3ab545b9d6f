#pragma once

#include <functional>
#include <future>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/detail/base/percent.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/core/normalization.hpp"

namespace ddpstream {

namespace detail {

/// What a table's training rows have shown.
struct VocabularyData {
  using KeyScales = std::vector<std::pair<std::string, Moments>>;  ///< In order of key.

  /// A label's centre and scale over all keys, and for each key if it is scaled by key.
  struct Scales {
    Moments overall;
    /// It is listed on first use, since a table with millions of keys trains without the list.
    std::shared_future<KeyScales> by_key = deferred([] { return KeyScales{}; });
  };

  static std::shared_future<KeyScales> deferred(std::function<KeyScales()> list) {
    return std::async(std::launch::deferred, std::move(list));
  }

  std::map<std::string, std::vector<std::string>> categories;
  std::map<std::string, Scales> scales;
  std::map<std::string, Index> hashed;  ///< The buckets of the columns that have no values.
};

}  // namespace detail

/// The values of each categorical column, and what `Scale` has measured. It comes from a table's
/// training rows, and gives another table the same codes and scales. It is cheap to copy.
class Vocabulary {
 public:
  explicit Vocabulary(detail::VocabularyData data = {})
      : data_{detail::share<const detail::VocabularyData>(std::move(data))} {}

  /// The value at place `i` has the code `i + 1`. Code 0 is for unknown values, nulls and padding.
  [[nodiscard]] const std::vector<std::string>& values(const std::string& column) const {
    const auto found = data_->categories.find(column);
    if (found != data_->categories.end()) return found->second;
    if (data_->hashed.contains(column))
      detail::fail(
          {"the column \"", column, "\" is hashed, so it has no list of values; ask for its size"});
    detail::fail({"the vocabulary has no column \"", column,
                  "\"; take it from a table in which that is categorical"});
  }

  /// The number of a column's codes, which is the size of its embedding.
  [[nodiscard]] Index size(const std::string& column) const {
    const auto hashed = data_->hashed.find(column);
    return (hashed != data_->hashed.end() ? hashed->second : detail::length(values(column))) + 1;
  }

  /// A text in ASCII, which every later version can `parse`.
  [[nodiscard]] std::string to_string() const {
    // Checkpoints hold a hash of this text, so it is version 1 wherever that is enough.
    std::string text{data_->hashed.empty() ? tag : hashed_tag};
    const auto line = [&](std::string_view word, std::string_view name, const Moments* moments) {
      text += word;
      if (moments != nullptr) {
        text += detail::join(
            {" ", detail::exact_text(moments->mean), " ", detail::exact_text(moments->deviation)});
      }
      text += ' ' + detail::percent_encoded(name) + '\n';
    };
    for (const auto& [column, values] : data_->categories) {
      line("column", column, nullptr);
      for (const std::string& value : values) line("=", value, nullptr);
    }
    for (const auto& [column, buckets] : data_->hashed)
      line(detail::join({"hashed ", buckets}), column, nullptr);
    for (const auto& [label, scales] : data_->scales) {
      line("label", label, &scales.overall);
      for (const auto& [key, moments] : scales.by_key.get()) line("key", key, &moments);
    }
    return text + "end";
  }

  static Vocabulary parse(std::string_view text) {
    const auto require = [](bool holds) {
      if (holds) return;
      detail::fail({"this text is not a vocabulary, or is of a newer ddpstream; give the whole of ",
                    "what to_string gave"});
    };
    const auto until = [&](char mark) {
      const std::size_t end = text.find(mark);
      require(end != std::string_view::npos);
      return std::exchange(text, text.substr(end + 1)).substr(0, end);
    };
    const auto name = [&] { return detail::percent_decoded(until('\n')); };
    const auto number = [&] {
      const auto found = detail::parse_number<double>(until(' '));
      require(found.has_value());
      return found.value_or(0);
    };

    require(text.starts_with(tag) || text.starts_with(hashed_tag));
    text.remove_prefix(tag.size());
    detail::VocabularyData data;
    std::vector<std::string>* values = nullptr;
    detail::Shared<detail::VocabularyData::KeyScales> keys;
    while (text != "end") {
      if (const std::string_view word = until(' '); word == "column") {
        values = &data.categories[name()];
      } else if (word == "=" && values != nullptr) {
        values->push_back(name());
      } else if (word == "hashed") {
        const Index buckets = detail::parse_number<Index>(until(' ')).value_or(0);
        require(buckets > 0 && buckets <= detail::max_size);
        data.hashed[name()] = buckets;
      } else if (const Moments moments{number(), number()}; word == "label") {
        keys = detail::share<detail::VocabularyData::KeyScales>();
        data.scales[name()] = {
            moments, detail::VocabularyData::deferred([keys] { return std::move(*keys); })};
      } else {
        require(word == "key" && keys);
        keys->emplace_back(name(), moments);
      }
    }
    return Vocabulary{std::move(data)};
  }

  /// For the library.
  [[nodiscard]] const detail::VocabularyData& data() const { return *data_; }

 private:
  static constexpr std::string_view tag = "ddpstream-vocabulary-1\n";
  static constexpr std::string_view hashed_tag = "ddpstream-vocabulary-2\n";

  detail::Shared<const detail::VocabularyData> data_;
};

/// The columns along the last dimension of each part of a batch, and what their codes stand for.
struct ColumnSummary {
  using Names = std::vector<std::string>;

  Names x, cat, future_x, future_cat, static_x, static_cat, y;
  Vocabulary vocabulary;

  /// By column, the table's rows whose value is not in the vocabulary. A static one counts groups.
  std::map<std::string, Index> unknown;
};

}  // namespace ddpstream
