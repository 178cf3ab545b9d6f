#pragma once

#include <string>

#include "ddpstream/core/stage.hpp"

namespace ddpstream {

namespace detail {
enum class ScaleBy : unsigned char { nothing, key, window };
}

/// Centres and scales the labels of a table with `Columns`, and the features that are labels. The
/// batch's `center` and `scale` undo it. It follows `SlidingWindow` or a split.
///
/// They are a mean and a standard deviation. For values that never change, the scale is their size,
/// or 1 if they are 0.
class Scale : public Stage {
 public:
  /// By each key's training rows, or by the window where it has none.
  static Scale by_key() { return Scale{detail::ScaleBy::key}; }

  /// By the labels of each window's input rows, or by all training rows where it has none.
  static Scale by_window() { return Scale{detail::ScaleBy::window}; }

  static constexpr detail::Transition transition(detail::Facts /*p*/) {
    return {.rules = {detail::Rule::on_samples, detail::Rule::scales_columns}, .cached = true};
  }

  auto open(const detail::OverTable auto& windows, const Context& /*context*/) const {
    return windows.over(windows.store()->scaled(by_));
  }

  [[nodiscard]] std::string describe() const {
    return by_ == detail::ScaleBy::key ? "Scale by key" : "Scale by window";
  }

 private:
  explicit Scale(detail::ScaleBy by) : by_{by} {}

  detail::ScaleBy by_;
};

}  // namespace ddpstream
