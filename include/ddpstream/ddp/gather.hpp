#pragma once

#include <cstdint>
#include <vector>

#include "ddpstream/ddp/world.hpp"

namespace ddpstream {

/// The rows of all ranks, in order of rank.
struct Gathered {
  at::Tensor all;
  Index offset = 0;  ///< Where this rank's own rows begin.
};

/// An all-gather that carries gradients, for a loss over the whole step such as one with in-batch
/// negatives. Ranks may have different numbers of rows.
///
/// A rank with no batch runs no model, but must still join the other ranks' collectives. So after
/// each backward pass, or instead of one, every rank calls `finish`, which contributes empty
/// tensors until all ranks have called it. `Trainer` does so for `FitOptions::gather`.
class Gather {
 public:
  /// `world` must outlive this object, and this object must outlive the backward pass.
  explicit Gather(const World& world) : world_{&world} {}

  Gathered operator()(const at::Tensor& rows) const;

  void finish() const;

 private:
  enum class Call : std::uint8_t { none, forward, backward };

  /// The next collective, as agreed by all ranks.
  struct Round {
    Call call = Call::none;
    Index width = 0;
    at::ScalarType type = at::kFloat;
    bool on_cpu = true;
    std::vector<Index> rows{};
    Index longest = 0;
    Index total = 0;
    Index offset = 0;
  };

  struct Function;

  [[nodiscard]] Round agree(Call call, const at::Tensor& rows) const;

  [[nodiscard]] at::Tensor exchange(const at::Tensor& rows, const Round& round) const;

  [[nodiscard]] at::Tensor sum_over_ranks(const at::Tensor& gradient) const;

  const World* world_;
};

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/ddp/impl/gather.hpp"
#endif
