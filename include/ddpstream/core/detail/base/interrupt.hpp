#pragma once

#include <atomic>
#include <exception>

// Stopping slow work for Ctrl-C. In a C++ program the signal ends the process. Python only notes it
// and has to be asked, so its binding sets the hook, and every long loop calls `check_interrupt`.
namespace ddpstream::detail {

/// It is not an `Error`, so that no handler mistakes it for bad data.
struct Interruption : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }
};

// NOLINTBEGIN(*-avoid-non-const-global-variables)
inline bool (*interrupt_hook)() = nullptr;  ///< Whether the calling thread is to stop.

/// In a thread of `parallel_for`: whether the thread that started it has been interrupted.
inline thread_local const std::atomic<bool>* starter_interrupted = nullptr;
// NOLINTEND(*-avoid-non-const-global-variables)

inline bool is_interrupted() {
  if (interrupt_hook == nullptr) return false;
  return starter_interrupted != nullptr ? starter_interrupted->load() : interrupt_hook();
}

inline void check_interrupt() {
  if (is_interrupted()) throw Interruption{};
}

}  // namespace ddpstream::detail
