#pragma once

// Python has one lock for its interpreter, which a loading thread needs to call a user's function
// or filesystem. Code that waits for such a thread therefore gives that lock up first.
namespace ddpstream::detail {

struct InterpreterLock {
  void* (*release)();  ///< Returns null if this thread did not hold it.
  void (*restore)(void* state);
};

// NOLINTNEXTLINE(*-avoid-non-const-global-variables)
inline const InterpreterLock* interpreter_lock = nullptr;  ///< A binding sets it.

/// While it lives, this thread may wait for others.
class BlockingSection {  // NOLINT(*-special-member-functions): it lives on the stack
 public:
  BlockingSection() : state_{interpreter_lock != nullptr ? interpreter_lock->release() : nullptr} {}
  ~BlockingSection() {
    if (state_ != nullptr) interpreter_lock->restore(state_);
  }

 private:
  void* state_;
};

}  // namespace ddpstream::detail
