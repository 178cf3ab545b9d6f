#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <utility>

#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

/// A sample on its way between threads. Without a value, it ends a worker's turn.
template <class T>
struct Message {
  std::optional<T> value;
  SampleId id = 0;
};

/// A bounded queue of parcels from one thread to another.
template <class T>
class Channel {
 public:
  explicit Channel(Index capacity) : capacity_{capacity} {}

  /// Waits for room. False when the channel was cancelled.
  bool push(Message<T> message) {
    std::unique_lock lock{mutex_};
    if (length(messages_) == capacity_) {
      // Sleeping until half the queue is free saves a wake-up for every item.
      changed_.wait(lock, [this] { return cancelled_ || length(messages_) <= capacity_ / 2; });
    }
    if (cancelled_) return false;
    messages_.push_back(std::move(message));
    const bool was_empty = messages_.size() == 1;
    lock.unlock();
    if (was_empty) changed_.notify_all();
    return true;
  }

  /// Waits for a parcel. Gives none at the end, and throws what the producer failed with.
  std::optional<Message<T>> pop() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [this] { return cancelled_ || closed_ || !messages_.empty(); });
    if (cancelled_) return std::nullopt;
    if (messages_.empty() && error_) std::rethrow_exception(error_);
    if (messages_.empty()) return std::nullopt;
    std::optional<Message<T>> message{std::move(messages_.front())};
    messages_.pop_front();
    const bool half_free = length(messages_) == capacity_ / 2;
    lock.unlock();
    if (half_free) changed_.notify_all();
    return message;
  }

  /// The producer has finished. The consumer gets what is queued, and then `error` if there is one.
  void close(std::exception_ptr error = nullptr) {
    const std::scoped_lock lock{mutex_};
    closed_ = true;
    error_ = std::move(error);
    changed_.notify_all();
  }

  /// Nobody wants the rest: both sides stop waiting, now and from now on.
  void cancel() {
    const std::scoped_lock lock{mutex_};
    cancelled_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Message<T>> messages_;
  Index capacity_;
  bool closed_ = false;
  bool cancelled_ = false;
  std::exception_ptr error_;
};

}  // namespace ddpstream::detail
