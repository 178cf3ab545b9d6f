#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <concepts>
#include <exception>
#include <future>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/blocking.hpp"
#include "ddpstream/core/detail/base/interrupt.hpp"
#include "ddpstream/core/detail/base/progress_meter.hpp"
#include "ddpstream/core/detail/base/threads.hpp"
#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

template <class Task>
void call_task(const Task& task, std::size_t i, std::size_t thread) {
  if constexpr (std::invocable<const Task&, std::size_t>) {
    task(i);
  } else {
    task(i, thread);
  }
}

/// Calls `task(i)` for every i below `count`, on this thread and up to `threads - 1` others. A task
/// may take the number of its thread as a second argument.
///
/// If tasks throw, it rethrows what the lowest i threw, so the message does not depend on timing.
template <class Task>
void parallel_for(std::size_t count, Index threads, const Task& task) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> interrupted = false;
  const auto work = [&](std::size_t thread) {
    if (thread > 0) starter_interrupted = &interrupted;
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        check_interrupt();
        call_task(task, i, thread);
      } catch (const Interruption&) {
        interrupted = true;
        next = count;
      } catch (...) {
        errors[i] = std::current_exception();
        next = count;
      }
    }
  };
  std::optional<BlockingSection> blocking;
  std::vector<std::future<void>> helpers;  // Each waits for its thread when it is destroyed.
  while (helpers.size() + 1 < std::min(count, to_size(threads))) {
    starting_threads(
        [&] { helpers.push_back(std::async(std::launch::async, work, helpers.size() + 1)); });
  }
  if (!helpers.empty()) blocking.emplace();
  work(0);
  for (const std::future<void>& helper : helpers) {
    while (helper.wait_for(std::chrono::milliseconds{50}) != std::future_status::ready)
      interrupted = interrupted || is_interrupted();
  }
  if (interrupted) throw Interruption{};
  for (const auto& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

/// The same for work that may be slow, whose progress a terminal shows as `activity`.
template <class Task>
void parallel_for(std::string activity, std::size_t count, Index threads, const Task& task) {
  ProgressMeter meter{std::move(activity), static_cast<Index>(count)};
  parallel_for(count, threads, [&](std::size_t i, std::size_t thread) {
    call_task(task, i, thread);
    meter.advance();
  });
}

}  // namespace ddpstream::detail
