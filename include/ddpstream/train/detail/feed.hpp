#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "ddpstream/core/pipeline.hpp"
#include "ddpstream/train/audit.hpp"
#include "ddpstream/train/tally.hpp"

// Type erasure for a pipeline and the user's step function, so that the trainer's loop is not a
// template and can be compiled once.
namespace ddpstream::detail {

/// One epoch of an `ErasedPipeline`.
class ErasedEpoch {  // NOLINT(*-special-member-functions): it is only ever held by pointer
 public:
  virtual ~ErasedEpoch() = default;

  /// Blocks until the next batch is ready. Returns false at the end of the epoch.
  virtual bool has_batch() = 0;

  /// Marks the current batch as consumed, and returns its number of samples.
  virtual Index take() = 0;
  virtual Digest digest_batch() = 0;
  virtual Output forward() = 0;
  virtual void drop_batch() = 0;

  // As in `Epoch`.
  [[nodiscard]] virtual Position position() const = 0;
  [[nodiscard]] virtual Index steps() const = 0;
  [[nodiscard]] virtual Index dropped() const = 0;
  [[nodiscard]] virtual Index skipped() const = 0;
  [[nodiscard]] virtual std::optional<Index> total_steps() const = 0;
};

template <class P, class Step, bool Audited>
class TypedEpoch final : public ErasedEpoch {
 public:
  TypedEpoch(const P& pipeline, const Step& step, const Position& start)
      : epoch_{pipeline.resume(start)}, batch_{epoch_.begin()}, step_{&step} {}

  bool has_batch() override { return batch_ != epoch_.end(); }

  Index take() override {
    const Index before = epoch_.samples();
    static_cast<void>(*batch_);
    return epoch_.samples() - before;
  }

  Digest digest_batch() override {
    if constexpr (Audited) return digest(*batch_);
    return {};
  }

  Output forward() override { return (*step_)(*batch_); }
  void drop_batch() override { ++batch_; }

  [[nodiscard]] Position position() const override { return epoch_.position(); }
  [[nodiscard]] Index steps() const override { return epoch_.steps(); }
  [[nodiscard]] Index dropped() const override { return epoch_.dropped(); }
  [[nodiscard]] Index skipped() const override { return epoch_.skipped(); }

  [[nodiscard]] std::optional<Index> total_steps() const override {
    if constexpr (P::indexed) return epoch_.total_steps();
    return std::nullopt;
  }

 private:
  decltype(std::declval<const P&>().epoch(0)) epoch_;
  decltype(epoch_.begin()) batch_;
  const Step* step_;
};

/// The pipeline and the step function must outlive it.
struct ErasedPipeline {
  std::string role;  ///< "training" or "validation"
  Plan plan;
  bool indexed;
  bool ranked;
  bool batched;
  std::function<std::unique_ptr<ErasedEpoch>(const Position&)> open;
  std::function<Metadata()> identity{};
  std::function<Description()> description{};
};

template <bool Training, class P, class Step>
ErasedPipeline erase_pipeline(const P& pipeline, const Step& step) {
  return {.role = Training ? "training" : "validation",
          .plan = pipeline.plan(),
          .indexed = P::indexed,
          .ranked = has(P::marks, Marks::ranked),
          .batched = has(P::marks, Marks::batched),
          .open = [&](const Position& start) -> std::unique_ptr<ErasedEpoch> {
            return std::make_unique<TypedEpoch<P, Step, Training>>(pipeline, step, start);
          }};
}

/// Also lets the ranks, and a resumed run, compare their pipelines.
template <bool Training>
ErasedPipeline erase_with_identity(const auto& pipeline, const auto& step) {
  ErasedPipeline erased = erase_pipeline<Training>(pipeline, step);
  erased.identity = [&pipeline, role = erased.role] { return identity_of(pipeline, role); };
  erased.description = [&pipeline] { return description_of(pipeline.node()); };
  return erased;
}

}  // namespace ddpstream::detail
