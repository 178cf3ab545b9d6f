#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <vector>

#include "ddpstream/table/detail/batch/encoding.hpp"

namespace ddpstream::detail {

/// Stored rows that lie side by side.
struct RowSpan {
  const float* values;
  std::size_t width;
  std::size_t count;

  [[nodiscard]] const float* row(std::size_t i) const { return values + (i * width); }
  [[nodiscard]] RowSpan first(std::size_t rows) const { return {values, width, rows}; }
  [[nodiscard]] RowSpan last(std::size_t rows) const { return {row(count - rows), width, rows}; }
};

/// Turns stored values into those of a batch. It goes column by column, as a row is too short to be
/// worth a loop of its own. A `step` is the width of a row of the output.
class Encoder {
 public:
  Encoder(const Roles& roles, const Normalization& normalization)
      : roles_{&roles},
        labels_at_{roles.numbers.size() + roles.static_numbers.size()},
        centers_(labels_at_ + roles.labels.size(), 0),
        factors_(centers_.size(), 1),
        nulls_(centers_.size(), 0) {
    const std::vector<Moments>& moments = normalization.features;
    if (moments.empty()) return;
    if (!roles.masked && moments.size() != labels_at_) {
      fail({"the normalisation is for ", moments.size(), " features, and the table has ",
            labels_at_, "; give both tables the same features"});
    }
    // A table to predict from may have no labels.
    if (roles.masked &&
        (roles.labels.empty() ? moments.size() < labels_at_ : moments.size() != centers_.size())) {
      fail({"the normalisation is for ", moments.size(), " columns, and the table has ",
            centers_.size(), " numeric features and labels; give both tables the same columns"});
    }
    for (std::size_t i = 0; i < labels_at_; ++i) set(i, moments[i]);
  }

  /// Sets the centre and scale of a label, also where that is a feature.
  void scale(std::size_t label, const Moments& moments, bool keeps_nulls) {
    set(labels_at_ + label, moments);
    for (std::size_t i = 0; i < roles_->numbers.size(); ++i) {
      if (roles_->label_of_number[i] != label) continue;
      set(i, moments);
      if (keeps_nulls) nulls_[i] = std::numeric_limits<float>::quiet_NaN();
    }
  }

  struct Number {
    float center, factor, null;
    float operator()(float value) const { return is_nan(value) ? null : (value - center) * factor; }
  };

  [[nodiscard]] Number number(std::size_t i) const { return {centers_[i], factors_[i], nulls_[i]}; }

  /// One column of numbers, which is column `place` of the rows.
  void number_column(RowSpan rows, std::size_t place, std::size_t column, float* out,
                     std::size_t step) const {
    const Number encoded = number(column);
    for (std::size_t i = 0; i < rows.count; ++i) out[i * step] = encoded(rows.row(i)[place]);
  }

  /// All the `numbers` of the rows. Returns false if none is null.
  bool numbers(RowSpan rows, float* out) const {
    const std::size_t count = roles_->numbers.size();
    if (count < 4) {
      for (std::size_t k = 0; k < count; ++k) number_column(rows, k, k, out + k, count);
      return true;
    }
    using Floats [[gnu::vector_size(16)]] = float;
    using Bits [[gnu::vector_size(16)]] = std::int32_t;
    const auto four = [](const float* first) {
      Floats values;
      std::memcpy(&values, first, sizeof values);
      return values;
    };
    Bits any_null{};
    for (std::size_t next = 0; next < count; next += 4) {
      const std::size_t k = std::min(next, count - 4);  // The last four may overlap those before.
      const Floats center = four(&centers_[k]);
      const Floats factor = four(&factors_[k]);
      const Floats null = four(&nulls_[k]);
      for (std::size_t i = 0; i < rows.count; ++i) {
        const Floats values = four(rows.row(i) + k);
        const Bits is_null = (std::bit_cast<Bits>(values) & 0x7fffffff) > 0x7f800000;
        const Floats encoded = is_null ? null : (values - center) * factor;
        std::memcpy(out + (i * count) + k, &encoded, sizeof encoded);
        any_null |= is_null;
      }
    }
    return (any_null[0] | any_null[1] | any_null[2] | any_null[3]) != 0;
  }

  static void code_column(RowSpan rows, std::size_t place, Encoding::Code code, Index* out,
                          std::size_t step) {
    for (std::size_t i = 0; i < rows.count; ++i) out[i * step] = code(rows.row(i)[place]);
  }

  /// All the `categories` of the rows.
  void categories(const Encoding& encoding, RowSpan rows, Index* out, std::size_t step) const {
    for (std::size_t place = roles_->numbers.size();
         const std::size_t dictionary : roles_->dictionary_of_category)
      code_column(rows, place++, encoding.code(dictionary), out++, step);
  }

  /// Writes the labels of the rows, whether each is known, and the rows' weights.
  void labels(const Encoding& encoding, const RowSpan& rows, float* y, bool* known,
              float* weights) const {
    const std::size_t count = roles_->labels.size();
    const std::size_t first = roles_->first_label();
    std::fill_n(weights, rows.count, count == 0 ? 1.0F : 0.0F);
    for (std::size_t k = 0; k < count; ++k) {
      const std::size_t dictionary = roles_->dictionary_of_label[k];
      const bool is_coded = dictionary < roles_->coded.size();
      const Number encoded = number(labels_at_ + k);
      for (std::size_t i = 0, at = k; i < rows.count; ++i, at += count) {
        const float value = rows.row(i)[first + k];
        y[at] = is_coded ? static_cast<float>(encoding.code(dictionary)(value)) : encoded(value);
        known[at] = is_coded ? y[at] != 0 : !is_nan(value);
        if (known[at]) weights[i] = 1;
      }
    }
    for (std::size_t i = 0; i < rows.count && !roles_->weight.empty(); ++i) {
      const float weight = rows.row(i)[first + count];
      weights[i] = weights[i] == 0 || is_nan(weight) ? 0 : weight;
    }
  }

 private:
  void set(std::size_t i, const Moments& moments) {
    const double most = std::numeric_limits<float>::max();
    centers_[i] = static_cast<float>(moments.mean);
    factors_[i] = static_cast<float>(std::min(1 / moments.deviation, most));
  }

  const Roles* roles_;
  std::size_t labels_at_;
  std::vector<float> centers_;  // For the numbers, the static numbers and the labels.
  std::vector<float> factors_;
  std::vector<float> nulls_;
};

}  // namespace ddpstream::detail
