#pragma once

// LibTorch has Gloo built in and ships ProcessGroupGloo.hpp, but not the five Gloo headers that it
// includes. This folder stands in for them where they are missing. It declares just enough for that
// header to parse, which is safe because ddpstream holds the group as a c10d::Backend and never
// makes or calls a Gloo object itself.

#include <chrono>
#include <string>
#include <vector>

// NOLINTBEGIN: the names and shapes are Gloo's
namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

namespace transport {
class Device;
class UnboundBuffer {};
}  // namespace transport

namespace rendezvous {
class Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& data) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys,
                    const std::chrono::milliseconds& timeout) = 0;
};
}  // namespace rendezvous

}  // namespace gloo
// NOLINTEND
