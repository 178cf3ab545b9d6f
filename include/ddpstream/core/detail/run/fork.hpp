#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/context.hpp"
#include "ddpstream/core/detail/run/channel.hpp"
#include "ddpstream/core/detail/run/worker_pool.hpp"

// Handing a stream's samples to workers.
namespace ddpstream::detail {

/// Reads a stream on a thread of its own, and hands its samples to the workers in turn.
template <Stream S>
class Dispatcher final : public Job {
 public:
  Dispatcher(S stream, Index workers, Index capacity) : stream_{std::move(stream)} {
    for (Index worker = 0; worker < workers; ++worker) {
      inputs_.push_back(std::make_unique<Channel<Sample<S>>>(capacity));
    }
  }

  void run() noexcept override {
    std::exception_ptr error;
    try {
      // The samples of a worker that has ended go to no other, or the order would depend on timing.
      std::size_t refused_in_a_row = 0;
      for (std::size_t turn = 0; refused_in_a_row < inputs_.size(); ++turn) {
        auto sample = stream_.next();
        if (!sample) break;
        const bool taken = inputs_[turn % inputs_.size()]->push({std::move(sample), stream_.id()});
        refused_in_a_row = taken ? 0 : refused_in_a_row + 1;
      }
    } catch (...) {
      error = std::current_exception();
    }
    // Every worker gets the error, or one could take it for the end and emit half a group.
    for (const auto& input : inputs_) input->close(error);
  }

  void cancel() override {
    for (const auto& input : inputs_) input->cancel();
  }

  Channel<Sample<S>>& input(Index worker) { return *inputs_[to_size(worker)]; }

 private:
  S stream_;
  std::vector<std::unique_ptr<Channel<Sample<S>>>> inputs_;
};

/// The samples that were handed to one worker.
template <class T>
class WorkerInput {
 public:
  explicit WorkerInput(Channel<T>& channel) : channel_{&channel} {}

  std::optional<T> next() {
    auto message = channel_->pop();
    if (!message) return std::nullopt;
    id_ = message->id;
    return std::move(message->value);
  }

  [[nodiscard]] SampleId id() const { return id_; }

 private:
  Channel<T>* channel_;
  SampleId id_ = 0;
};

/// A worker's input. Before each sample but the first it calls `end_turn()`, which tells the merge
/// that the worker has finished with the one before, and returns false to stop it.
template <Stream S, class F>
struct ReportingInput {
  S input;
  F end_turn;
  bool started = false;

  std::optional<Sample<S>> next() {
    if (std::exchange(started, true) && !end_turn()) return std::nullopt;
    return input.next();
  }

  [[nodiscard]] SampleId id() const { return input.id(); }
};

template <class S, class F>
ReportingInput(S, F) -> ReportingInput<S, F>;

/// The point from which a stream's stages run once in each worker.
template <class Node>
struct ForkNode {
  Node upstream;
  bool batches = false;

  [[nodiscard]] auto parents() const { return std::tie(upstream); }

  [[nodiscard]] auto open(const Context& context) const {
    using Reader = Dispatcher<decltype(upstream.open(context))>;
    const Plan& plan = context.internal.plan;
    WorkerPool& pool = *context.internal.pool;
    Reader* dispatcher = pool.shared([&] {
      auto made = std::make_unique<Reader>(upstream.open(context), plan.workers,
                                           plan.queue_capacity(batches));
      Reader* kept = made.get();
      pool.jobs.push_back(std::move(made));
      return kept;
    });
    auto& input = dispatcher->input(context.worker);
    pool.opening->on_end = [&input] { input.cancel(); };
    return ReportingInput{WorkerInput{input}, std::bind_front(&Worker::end_turn, pool.opening)};
  }
};

}  // namespace ddpstream::detail
