#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/context.hpp"
#include "ddpstream/core/detail/run/channel.hpp"
#include "ddpstream/core/detail/run/worker_pool.hpp"

namespace ddpstream::detail {

/// Merges the outputs of workers, be they threads or processes.
///
/// They give one output each in turn. A worker that has finished its input sits out until the
/// others have finished theirs. So the order never depends on timing, and a worker that filters
/// out everything cannot stall the rest behind their full queues.
class RoundRobin {
 public:
  explicit RoundRobin(Index workers)
      : rounds_(to_size(workers), 0), active_{workers}, alive_{workers} {}

  /// The next message that has a value, or nullopt once all workers have ended. `pop(worker)` waits
  /// for that worker's next message, and returns nullopt at its end.
  auto next(const auto& pop) -> decltype(pop(std::size_t{})) {
    while (alive_ > 0) {
      if (active_ == 0) {
        ++round_;
        active_ = alive_;
        turn_ = 0;
      }
      while (rounds_[turn_ % rounds_.size()] != round_) ++turn_;
      const std::size_t worker = turn_++ % rounds_.size();
      auto message = pop(worker);
      if (message && message->value) return message;
      --active_;
      rounds_[worker] = message ? round_ + 1 : -1;
      if (!message) --alive_;
    }
    return std::nullopt;
  }

 private:
  std::vector<Index> rounds_;  // The round that each worker has reached.
  Index active_;
  Index alive_;
  Index round_ = 0;
  std::size_t turn_ = 0;
};

/// Runs one stream in each worker, and is the stream of their outputs.
/// A worker's exception is thrown from `next` in the place of the output that it failed to make.
template <Stream S>
class Merged {
 public:
  /// Opens `node` for every worker on this thread, then starts them.
  template <class Node>
  Merged(const Node& node, Context context, bool batches)
      : pool_{std::make_unique<WorkerPool>()}, turns_{context.internal.plan.workers} {
    const Plan& plan = context.internal.plan;
    context.internal.pool = pool_.get();
    context.internal.cancelled.flag = &pool_->cancelled;
    for (context.worker = 0; context.worker < plan.workers; ++context.worker) {
      auto worker = std::make_unique<StreamWorker>(plan.queue_capacity(batches));
      pool_->opening = workers_.emplace_back(worker.get());
      pool_->jobs.push_back(std::move(worker));
      workers_.back()->stream.emplace(node.open(context));
    }
    pool_->start();
  }

  std::optional<Sample<S>> next() {
    auto message = turns_.next([this](std::size_t i) { return workers_[i]->output.pop(); });
    if (!message) return std::nullopt;
    id_ = message->id;
    return std::move(message->value);
  }

  [[nodiscard]] SampleId id() const { return id_; }

 private:
  struct StreamWorker final : Worker {
    explicit StreamWorker(Index capacity) : output{capacity} {}

    void run() noexcept override {
      try {
        S& input = *stream;  // NOLINT(bugprone-unchecked-optional-access): opened before the start
        while (auto sample = input.next()) {
          if (!output.push({std::move(sample), input.id()})) return;
        }
        output.close();
      } catch (...) {
        output.close(std::current_exception());
      }
      on_end();
    }

    void cancel() override { output.cancel(); }
    bool end_turn() override { return output.push({}); }

    std::optional<S> stream;
    Channel<Sample<S>> output;
  };

  std::unique_ptr<WorkerPool> pool_;
  std::vector<StreamWorker*> workers_;
  RoundRobin turns_;
  SampleId id_ = 0;
};

/// The point where a forked pipeline becomes one stream again.
template <class Node>
struct JoinNode {
  Node upstream;
  bool batches = false;

  [[nodiscard]] auto parents() const { return std::tie(upstream); }

  [[nodiscard]] auto open(const Context& context) const {
    return Merged<decltype(upstream.open(context))>{upstream, context, batches};
  }
};

}  // namespace ddpstream::detail
