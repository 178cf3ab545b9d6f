#pragma once

#include <optional>
#include <utility>

#include "ddpstream/core/stage.hpp"
#include "ddpstream/core/stages/map.hpp"

namespace ddpstream {
namespace detail {

template <Stream S, class Predicate>
struct FilteredStream {
  S upstream;
  Predicate keeps;

  std::optional<Sample<S>> next() {
    while (auto sample = upstream.next()) {
      if (keeps(std::as_const(*sample))) return sample;
    }
    return std::nullopt;
  }

  [[nodiscard]] SampleId id() const { return upstream.id(); }
};

template <Stream S, class Predicate>
FilteredStream<S, Predicate> filter_samples(S upstream, Predicate keeps) {
  return {std::move(upstream), std::move(keeps)};
}

}  // namespace detail

/// Keeps the samples for which `predicate(sample)` holds. The result is a stream.
template <class Predicate>
class Filter : public Stage {
 public:
  explicit Filter(Predicate predicate) : predicate_{std::move(predicate)} {}

  static constexpr detail::Transition transition(detail::Facts /*p*/) {
    return {
        .rules = {detail::Rule::on_samples}, .input = detail::Input::stream, .elementwise = true};
  }

  static detail::Description describe() { return {.details = {"Filter"}}; }

  auto open(Stream auto upstream, const Context& /*context*/) const {
    return detail::filter_samples(std::move(upstream), [this](const auto& sample) {
      return static_cast<bool>(detail::call(predicate_, sample));
    });
  }

 private:
  Predicate predicate_;
};

}  // namespace ddpstream
