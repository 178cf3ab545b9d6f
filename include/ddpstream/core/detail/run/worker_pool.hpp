#pragma once

#include <any>
#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "ddpstream/core/detail/base/blocking.hpp"
#include "ddpstream/core/detail/base/threads.hpp"

namespace ddpstream::detail {

/// One thread's work, and the queues that it may be waiting on.
class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job(Job&&) = delete;
  Job& operator=(const Job&) = delete;
  Job& operator=(Job&&) = delete;
  virtual ~Job() = default;

  /// The body of the thread. Failures travel through the queues.
  virtual void run() noexcept = 0;

  /// Makes `run` return soon. Called from another thread.
  virtual void cancel() = 0;
};

/// A job whose output is merged with that of other workers.
class Worker : public Job {
 public:
  /// Tells the merge that this worker has finished with an input. False once cancelled.
  virtual bool end_turn() = 0;

  /// Called when it wants no more input, since a stage may end before its input does.
  std::function<void()> on_end = [] {};
};

/// The threads of one epoch. Destroying it cancels their work and waits for them.
struct WorkerPool {
  std::vector<std::unique_ptr<Job>> jobs;
  Worker* opening = nullptr;  ///< The worker whose stages are being opened.
  std::atomic<bool> cancelled = false;

  WorkerPool() = default;
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool(WorkerPool&&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  WorkerPool& operator=(WorkerPool&&) = delete;

  ~WorkerPool() {
    cancelled = true;
    for (const auto& job : jobs) job->cancel();
    const BlockingSection blocking;
    for (std::thread& thread : threads_) thread.join();
  }

  /// The handle on what the workers share. The first of them to be opened makes it.
  template <class Make>
  auto shared(const Make& make) {
    if (!shared_.has_value()) shared_ = make();
    return std::any_cast<decltype(make())>(shared_);
  }

  void start() {
    threads_.reserve(jobs.size());
    starting_threads([this] {
      for (const auto& job : jobs) threads_.emplace_back(&Job::run, job.get());
    });
  }

 private:
  std::any shared_;
  std::vector<std::thread> threads_;
};

}  // namespace ddpstream::detail
