#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace ddpstream::detail {

/// The counting behind `Shared`, which is the same code for every type.
class Owner {  // NOLINT(*-special-member-functions): one assignment serves for copy and move
 public:
  struct Counted {
    Counted() = default;
    Counted(const Counted&) = delete;
    Counted(Counted&&) = delete;
    Counted& operator=(const Counted&) = delete;
    Counted& operator=(Counted&&) = delete;
    virtual ~Counted() = default;

    std::atomic<long> owners = 1;
  };

  Owner() = default;
  explicit Owner(Counted* counted) : counted_{counted} {}
  Owner(Owner&& other) noexcept : counted_{std::exchange(other.counted_, nullptr)} {}

  Owner(const Owner& other) : counted_{other.counted_} {
    if (counted_ != nullptr) counted_->owners.fetch_add(1, std::memory_order_relaxed);
  }

  Owner& operator=(Owner other) noexcept {
    std::swap(counted_, other.counted_);
    return *this;
  }

  explicit operator bool() const { return counted_ != nullptr; }

  /// Whether no other copy exists. If so, all that others did with theirs has happened.
  [[nodiscard]] bool unique() const {
    return counted_->owners.load(std::memory_order_acquire) == 1;
  }

  ~Owner() { release(1); }

 private:
  friend class OwnerReserve;

  void release(long count) {
    if (counted_ == nullptr || count == 0) return;
    if (counted_->owners.fetch_sub(count, std::memory_order_acq_rel) == count) delete counted_;
  }

  Counted* counted_ = nullptr;
};

/// Makes copies of an owner for one thread, with one atomic operation for thousands of them. One
/// for each window would wait for the stores before it, and costs a shuffled epoch a tenth of its
/// time.
class OwnerReserve {  // NOLINT(*-special-member-functions): it can only be moved into place
 public:
  explicit OwnerReserve(Owner owner) : owner_{std::move(owner)} {}
  OwnerReserve(OwnerReserve&& other) noexcept
      : owner_{std::move(other.owner_)}, left_{std::exchange(other.left_, 0)} {}
  ~OwnerReserve() { owner_.release(left_); }

  Owner take() {
    if (left_ == 0) owner_.counted_->owners.fetch_add(left_ = 4096, std::memory_order_relaxed);
    --left_;
    return Owner{owner_.counted_};
  }

 private:
  Owner owner_;
  long left_ = 0;  // Counted already, and not handed out yet.
};

/// A pointer that keeps its target alive. Unlike `std::shared_ptr` it can tell safely that it is
/// the last one, which is when the memory of a table's block may be used again.
template <class T>
struct Shared {
  T* pointer = nullptr;
  Owner owner{};  ///< Empty for something borrowed.

  T& operator*() const { return *pointer; }
  T* operator->() const { return pointer; }
  explicit operator bool() const { return pointer != nullptr; }

  [[nodiscard]] Shared<const T> as_const() const { return {.pointer = pointer, .owner = owner}; }
};

/// Tells an object from any that had its address before.
inline std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

template <class T>
struct Boxed final : Owner::Counted {
  template <class... Arguments>
  explicit Boxed(Arguments&&... arguments) : value(std::forward<Arguments>(arguments)...) {}

  T value;
};

template <class T, class... Arguments>
Shared<T> share(Arguments&&... arguments) {
  auto* box = new Boxed<T>{std::forward<Arguments>(arguments)...};
  return {.pointer = &box->value, .owner = Owner{box}};
}

}  // namespace ddpstream::detail
