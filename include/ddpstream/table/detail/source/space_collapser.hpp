#pragma once

#include <string>
#include <string_view>

namespace ddpstream::detail {

/// Collapses each run of spaces between cells into one, for space-aligned tables. The text may
/// arrive in arbitrary chunks. Quoted text is left unchanged.
class SpaceCollapser {
 public:
  std::string operator()(std::string_view piece) {
    std::string out;
    for (const char c : piece) {
      const bool ends_line = c == '\n' || c == '\r';
      if (place_ == Place::in_quotes) {
        if (c == '"') place_ = Place::after_quote;
      } else if (c == ' ' || c == '\t') {
        if (place_ != Place::line_start) place_ = Place::between;
        continue;
      } else {
        if (place_ == Place::between && !ends_line) out += ' ';
        const bool opens = c == '"' && place_ != Place::in_cell;
        place_ = opens ? Place::in_quotes : Place::in_cell;
        if (ends_line) place_ = Place::line_start;
      }
      out += c;
    }
    return out;
  }

 private:
  enum class Place : unsigned char { line_start, between, in_cell, in_quotes, after_quote };

  Place place_ = Place::line_start;
};

}  // namespace ddpstream::detail
