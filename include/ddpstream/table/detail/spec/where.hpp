#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/core/error.hpp"
#include "ddpstream/table/detail/base/scanner.hpp"

// The grammar of a filter: `name operator value`, any number of times, with `and` between.
namespace ddpstream::detail {

struct Operator {
  std::string_view spelling;
  bool less;
  bool equal;
  bool greater;

  [[nodiscard]] bool orders() const { return less != greater; }

  [[nodiscard]] bool holds(std::partial_ordering order) const {
    return (less && std::is_lt(order)) || (equal && std::is_eq(order)) ||
           (greater && std::is_gt(order));
  }
};

// Longer operators come before their prefixes.
inline constexpr std::array<Operator, 8> operators{{{"==", false, true, false},
                                                    {"!=", true, false, true},
                                                    {"<>", true, false, true},
                                                    {"<=", true, true, false},
                                                    {">=", false, true, true},
                                                    {"=", false, true, false},
                                                    {"<", true, false, false},
                                                    {">", false, false, true}}};

struct Comparison {
  std::string column;
  Operator op;
  std::string value;
  bool quoted = false;
};

class WhereParser {
 public:
  explicit WhereParser(std::string_view text) : text_{text}, in_{text} {}

  std::vector<Comparison> parse() {
    std::vector<Comparison> all;
    in_.skip_spaces();
    if (in_.done()) return all;
    do {
      std::string column = term("a column's name").first;
      const Operator op = comparison_operator();
      auto [value, quoted] = term("a value");
      all.push_back({std::move(column), op, std::move(value), quoted});
    } while (accept_and());
    if (!in_.done()) refuse("\"and\" or the end");
    return all;
  }

 private:
  /// Parses a word or a string, and says whether it was quoted. A doubled quote is an escape.
  std::pair<std::string, bool> term(const char* what) {
    in_.skip_spaces();
    const char mark = in_.take("'\"`");
    if (mark == 0) {
      constexpr std::string_view ends = " \t\n=!<>'\"`()&|,";
      const auto word = in_.take_while([&](char c) { return !ends.contains(c); });
      if (word.empty()) refuse(what);
      return {std::string{word}, false};
    }
    for (std::string text;; text += mark) {
      text += in_.take_while([mark](char c) { return c != mark; });
      if (!in_.accept({&mark, 1})) refuse("a closing quote");
      if (!in_.accept({&mark, 1})) return {text, true};
    }
  }

  Operator comparison_operator() {
    in_.skip_spaces();
    for (const Operator& op : operators) {
      if (in_.accept_word(op.spelling)) return op;
    }
    refuse("one of = != < <= > >=");
  }

  bool accept_and() {
    in_.skip_spaces();
    Scanner after = in_;
    if (!after.accept_word("and") || !(after.skip_spaces() || after.done())) return false;
    in_ = after;
    return true;
  }

  [[noreturn]] void refuse(const char* expected) const {
    fail({"the filter ", quote(text_), " needs ", expected, " at ",
          in_.rest().empty() ? "its end" : quote(in_.rest()),
          "; write comparisons such as: day >= 2024-03-01 and city != 'New York'"});
  }

  std::string_view text_;
  Scanner in_;
};

inline std::vector<Comparison> parse_where(std::string_view text) {
  return WhereParser{text}.parse();
}

}  // namespace ddpstream::detail
