#pragma once

#include <concepts>
#include <string>
#include <utility>

#include "ddpstream/core/stage.hpp"
#include "ddpstream/core/stages/detail/packed.hpp"

namespace ddpstream {

/// Turns documents into `PackedRow`s of `length`. A document is a range of tokens, a struct with
/// `input_ids` and `labels`, or a map of such ranges by name. The pipeline stays indexed, since
/// opening it finds the length of every document.
///
/// It packs by best fit, which cuts only the documents that are longer than a row. Rows come by
/// the length of what they hold, so put `Shuffle` after it.
class Pack : public Stage {
 public:
  explicit Pack(std::integral auto length)
      : shape_{.length = detail::at_least(1, "the length of a row", length)} {
    if (shape_.length > longest)
      detail::fail({"the length of a row must be at most ", longest, ", not ", shape_.length});
  }

  /// Keeps the documents in their order, and cuts them wherever a row ends.
  [[nodiscard]] Pack cut() const {
    Pack copy = *this;
    copy.shape_.cuts = true;
    return copy;
  }

  /// What to do with a document that is longer than a row. By default bare tokens are split, so
  /// that each is in exactly one row. With labels it is an error, since half an answer lacks its
  /// prompt.
  [[nodiscard]] Pack too_long(TooLong policy) const {
    Pack copy = *this;
    copy.shape_.too_long = policy;
    return copy;
  }

  /// The token that fills up a row. The default is 0.
  [[nodiscard]] Pack pad(std::integral auto token) const {
    Pack copy = *this;
    copy.shape_.pad = static_cast<Index>(token);
    return copy;
  }

  static constexpr detail::Transition transition(detail::Facts p) {
    using enum detail::Marks;
    // If each epoch has other rows, a Mix must treat them as shuffled.
    return {
        .rules = {detail::Rule::on_samples, detail::Rule::needs_an_index, detail::Rule::no_skips},
        .added = packed | mark_if(has(p.marks, varies), shuffled),
        .cached = !has(p.marks, borrowed)};
  }

  template <Indexed S>
  auto open(S upstream, const Context& /*context*/) const {
    return detail::PackedSequence<S>{std::move(upstream), shape_};
  }

  [[nodiscard]] std::string describe() const {
    return detail::join({shape_.name(), " pad ", shape_.pad});
  }

 private:
  static constexpr Index longest = Index{1} << 26;

  detail::PackShape shape_;
};

}  // namespace ddpstream
