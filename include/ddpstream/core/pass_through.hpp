#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/detail/order/readahead.hpp"
#include "ddpstream/core/origin.hpp"

namespace ddpstream {

/// The base of an indexed sequence that wraps another. By itself it changes nothing. `Self`, which
/// derives from it, declares as public and const those of these members that differ:
///
/// - `source(i)`: the index upstream of its sample `i`.
/// - `transform(sample, i)`: its sample `i`, made from that one, which may only be lent. If it
///   returns void it only inspects the sample, which passes on as it is.
/// - `edges()`: the bounds of its blocks, if its length or its blocks are not those upstream.
/// - `id(i)`, if it makes several samples from one; see `derive_id`.
///
/// The base reads whole batches at a time, tells a table which blocks are coming, and has its
/// memory budget checked. A sequence that is written without it loses all three.
template <class Self, Indexed Upstream>
class PassThrough {
  struct Unchanged {};

  class Reader {
   public:
    static constexpr bool lends_from_source = detail::LendsFromSource<detail::ReaderOf<Upstream>>;

    explicit Reader(const Self& self, const Upstream& upstream)
        : self_{&self}, read_{upstream.reader()} {}

    decltype(auto) operator()(Index i) {
      return finish(*self_, i, [&]() -> decltype(auto) { return read_(self_->source(i)); });
    }

   private:
    const Self* self_;
    detail::ReaderOf<Upstream> read_;
  };

 public:
  // NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): so that `Self` can inherit it
  explicit PassThrough(Upstream upstream) : upstream_{std::move(upstream)} {}

  [[nodiscard]] const Upstream& upstream() const { return upstream_; }

  [[nodiscard]] Index source(Index i) const { return i; }
  Unchanged transform(const auto& /*sample*/, Index /*i*/) const { return {}; }
  [[nodiscard]] decltype(auto) edges() const { return upstream_.edges(); }
  [[nodiscard]] SampleId id(Index i) const { return upstream_.id(self().source(i)); }
  [[nodiscard]] Reader reader() const { return Reader{self(), upstream_}; }

  // The rest is for the library's own stages.
  [[nodiscard]] std::vector<Origin> origins(Index i) const {
    return detail::origins_of(upstream_, self().source(i));
  }

  [[nodiscard]] Index stored_length(Index i) const {
    using Result = decltype(self().transform(std::declval<detail::ReaderOf<Upstream>&>()(i), i));
    if constexpr (std::same_as<Result, Unchanged>)
      return detail::stored_length_of(upstream_, self().source(i));
    return -1;
  }

  [[nodiscard]] const detail::BlockStore* block_store() const
    requires detail::Paged<Upstream>
  {
    return upstream_.block_store();
  }

  [[nodiscard]] detail::BlockRef block_of(Index i) const
    requires detail::Paged<Upstream>
  {
    return upstream_.block_of(self().source(i));
  }

  [[nodiscard]] Index mixed_lanes() const
    requires detail::Laned<Upstream>
  {
    return upstream_.mixed_lanes();
  }

  void read_each(const auto& indices, const auto& use) const {
    if constexpr (std::same_as<decltype(self().reader()), Reader>) {
      std::size_t next = 0;
      detail::read_each(upstream_, sources_of(indices), [&](const auto& make) {
        use([&]() -> decltype(auto) { return finish(self(), indices[next], make); });
        ++next;
      });
    } else {
      detail::read_in_turn(self(), indices, use);
    }
  }

 private:
  [[nodiscard]] const Self& self() const { return static_cast<const Self&>(*this); }

  /// Sample `i`, where `make()` gives its source.
  static decltype(auto) finish(const Self& self, Index i, const auto& make) {
    using Result = decltype(self.transform(make(), i));
    if constexpr (std::same_as<Result, Unchanged>) {
      return make();
    } else if constexpr (std::is_void_v<Result>) {
      decltype(auto) sample = make();
      self.transform(std::as_const(sample), i);
      if constexpr (std::is_rvalue_reference_v<decltype(sample)>) {
        return std::move(sample);
      } else {
        return sample;
      }
    } else {
      return static_cast<std::remove_cvref_t<Result>>(self.transform(make(), i));
    }
  }

  /// Indices that do not move keep their type, since a progression is the quicker to read.
  decltype(auto) sources_of(const auto& indices) const {
    if constexpr (requires {
                    { &Self::source } -> std::same_as<decltype(&PassThrough::source)>;
                  }) {
      return indices;
    } else {
      std::vector<Index> sources(indices.size());
      for (std::size_t k = 0; k < sources.size(); ++k) sources[k] = self().source(indices[k]);
      return sources;
    }
  }

  Upstream upstream_;
};

}  // namespace ddpstream
