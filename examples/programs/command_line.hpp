#pragma once

#include <charconv>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <map>
#include <optional>
#include <string>

#include <CLI/CLI.hpp>

#include <ddpstream/ddpstream.hpp>

// How the three programs parse flags and end: status 0, 1 for a failure, or 2 for bad usage.

namespace ds = ddpstream;

/// Accepts a decimal number from `least` to `most`. CLI11 alone would read 010 as 8.
template <class Number>
CLI::Validator between(Number least, Number most, const std::string& wanted) {
  const auto check = [=](std::string& text) -> std::string {
    Number number{};
    const char* const last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data(), last, number);
    const bool valid = error == std::errc{} && end == last && number >= least && number <= most;
    if (!valid) return "must be " + wanted + ", not " + text;
    if constexpr (std::integral<Number>) text = std::to_string(number);
    return "";
  };
  return {check, ""};
}

inline std::string not_empty(const std::string& text) { return text.empty() ? "is empty" : ""; }

template <class Target>
CLI::Option* add_count(CLI::App& app, const std::string& flag, Target& target, ds::Index least,
                       const std::string& help, ds::Index most = 1'000'000'000) {
  const std::string wanted =
      "a whole number from " + std::to_string(least) + " to " + std::to_string(most);
  return app.add_option(flag, target, help)->transform(between(least, most, wanted));
}

template <class Choice>
void add_choice(CLI::App& app, const std::string& flag, Choice& target,
                const std::map<std::string, Choice>& choices, const std::string& help) {
  const auto choose = [&target, choices](const std::string& name) { target = choices.at(name); };
  app.add_option_function<std::string>(flag, choose, help)->check(CLI::IsMember(choices));
}

/// A flag whose text goes to `use`. What that throws is bad usage.
template <class Use>
CLI::Option* add_parsed(CLI::App& app, const std::string& flag, Use use, const std::string& help) {
  const auto checked = [=](const std::string& text) {
    try {
      use(text);
    } catch (const ds::Error& error) {
      throw CLI::ValidationError{flag, error.what()};
    }
  };
  return app.add_option_function<std::string>(flag, checked, help);
}

/// The status to end with if the program is not to run: after --help, or after bad usage.
inline std::optional<int> parse(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << "error: " << error.what() << " (see --help)\n";
    return 2;
  }
}

/// Runs a program that is one process.
template <class Body>
int exit_status(const Body& body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << ds::error_message(error) << '\n';
    return 1;
  }
}
