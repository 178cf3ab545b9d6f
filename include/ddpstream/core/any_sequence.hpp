#pragma once

#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/order/readahead.hpp"

namespace ddpstream {

/// Any indexed sequence of `T`, for a stage that chooses its sequence at run time. It keeps a
/// table's read-ahead and memory budget, and costs one virtual call for each batch. Copies share
/// the sequence.
template <class T>
class AnySequence {
 public:
  /// `keep_alive` owns whatever the sequence refers to.
  template <Indexed S>
    requires std::same_as<Sample<S>, T>
  explicit AnySequence(S sequence, detail::Owner keep_alive = {})
      : erased_{std::make_shared<const Model<S>>(std::move(sequence), std::move(keep_alive))} {}

  [[nodiscard]] std::span<const Index> edges() const { return erased_->edges(); }
  [[nodiscard]] SampleId id(Index i) const { return erased_->id(i); }
  [[nodiscard]] std::function<T(Index)> reader() const { return erased_->reader(); }

  // The rest is for the library's own stages.
  [[nodiscard]] std::vector<Origin> origins(Index i) const { return erased_->origins(i); }
  [[nodiscard]] Index stored_length(Index i) const { return erased_->stored_length(i); }
  [[nodiscard]] Index mixed_lanes() const { return erased_->mixed_lanes(); }
  [[nodiscard]] const detail::BlockStore* block_store() const { return erased_->block_store(); }
  [[nodiscard]] detail::BlockRef block_of(Index i) const { return erased_->block_of(i); }

  void read_each(const auto& indices, const detail::Append<T>& append) const {
    erased_->read(indices, append);
  }

  void read_each(const auto& indices, const auto& use) const {
    std::vector<T> samples;
    samples.reserve(indices.size());
    erased_->read(indices, {&samples});
    for (auto&& sample : samples) use([&]() -> T { return std::move(sample); });
  }

 private:
  struct Interface {  // NOLINT(*-special-member-functions): it is only ever held by pointer
    virtual ~Interface() = default;
    [[nodiscard]] virtual std::span<const Index> edges() const = 0;
    [[nodiscard]] virtual SampleId id(Index i) const = 0;
    [[nodiscard]] virtual std::function<T(Index)> reader() const = 0;
    [[nodiscard]] virtual std::vector<Origin> origins(Index i) const = 0;
    [[nodiscard]] virtual Index stored_length(Index i) const = 0;
    [[nodiscard]] virtual Index mixed_lanes() const = 0;
    [[nodiscard]] virtual const detail::BlockStore* block_store() const = 0;
    [[nodiscard]] virtual detail::BlockRef block_of(Index i) const = 0;
    virtual void read(const detail::Progression& indices,
                      const detail::Append<T>& append) const = 0;
    virtual void read(const std::vector<Index>& indices, const detail::Append<T>& append) const = 0;
  };

  template <class S>
  struct Model final : Interface {
    Model(S inner, detail::Owner kept) : keep_alive{std::move(kept)}, sequence{std::move(inner)} {}

    [[nodiscard]] std::span<const Index> edges() const override { return sequence.edges(); }
    [[nodiscard]] SampleId id(Index i) const override { return sequence.id(i); }

    [[nodiscard]] std::function<T(Index)> reader() const override {
      const auto read = detail::share<detail::ReaderOf<S>>(sequence.reader());
      return [read](Index i) -> T { return detail::own((*read)(i)); };
    }

    [[nodiscard]] std::vector<Origin> origins(Index i) const override {
      return detail::origins_of(sequence, i);
    }
    [[nodiscard]] Index stored_length(Index i) const override {
      return detail::stored_length_of(sequence, i);
    }

    [[nodiscard]] Index mixed_lanes() const override {
      if constexpr (detail::Laned<S>) return sequence.mixed_lanes();
      return 1;
    }

    [[nodiscard]] const detail::BlockStore* block_store() const override {
      return detail::block_store_of(sequence);
    }

    [[nodiscard]] detail::BlockRef block_of([[maybe_unused]] Index i) const override {
      if constexpr (detail::Paged<S>) return sequence.block_of(i);
      return {};
    }

    void read(const detail::Progression& indices, const detail::Append<T>& append) const override {
      detail::read_each(sequence, indices, append);
    }

    void read(const std::vector<Index>& indices, const detail::Append<T>& append) const override {
      detail::read_each(sequence, indices, append);
    }

    detail::Owner keep_alive;
    S sequence;
  };

  std::shared_ptr<const Interface> erased_;
};

template <Indexed S, class... Owner>
AnySequence(S, Owner...) -> AnySequence<Sample<S>>;

}  // namespace ddpstream
