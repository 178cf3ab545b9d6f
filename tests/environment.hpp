#pragma once

#include <cstdlib>
#include <map>
#include <string>
#include <utility>

/// Sets environment variables, and unsets them when it ends. No other thread may be running.
class ScopedVariables {
 public:
  // NOLINTBEGIN(concurrency-mt-unsafe)
  explicit ScopedVariables(std::map<std::string, std::string> values) : values_{std::move(values)} {
    for (const auto& [name, value] : values_) setenv(name.c_str(), value.c_str(), 1);
  }

  ~ScopedVariables() {
    for (const auto& [name, value] : values_) unsetenv(name.c_str());
  }
  // NOLINTEND(concurrency-mt-unsafe)

  ScopedVariables(const ScopedVariables&) = delete;
  ScopedVariables(ScopedVariables&&) = delete;
  ScopedVariables& operator=(const ScopedVariables&) = delete;
  ScopedVariables& operator=(ScopedVariables&&) = delete;

 private:
  std::map<std::string, std::string> values_;
};
