#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <arrow/csv/options.h>
#include <arrow/csv/parser.h>
#include <arrow/io/compressed.h>
#include <arrow/util/compression.h>

#include "ddpstream/core/detail/base/interrupt.hpp"
#include "ddpstream/table/detail/base/scanner.hpp"
#include "ddpstream/table/detail/source/source_file.hpp"
#include "ddpstream/table/detail/source/space_collapser.hpp"

namespace ddpstream::detail {

/// A file's name in lower case without a suffix such as `.gz`, and the codec of that suffix.
inline std::pair<std::string, arrow::Compression::type> split_compression(std::string_view name) {
  using enum arrow::Compression::type;
  const std::string text = lowered(name);
  for (const auto& [ending, codec] :
       std::array<std::pair<std::string_view, arrow::Compression::type>, 3>{
           {{".gz", GZIP}, {".bz2", BZ2}, {".zst", ZSTD}}}) {
    if (text.ends_with(ending)) return {text.substr(0, text.size() - ending.size()), codec};
  }
  return {text, UNCOMPRESSED};
}

inline bool has_csv_name(std::string_view name) {
  const std::string plain = split_compression(name).first;
  return plain.ends_with(".csv") || plain.ends_with(".tsv") || plain.ends_with(".txt");
}

/// Splits a CSV file into cells with Arrow's parser, one chunk at a time.
class CsvReader {
 public:
  /// The header is the first line, and separator, that yield the most of the `wanted` names. Space
  /// is the separator only if it beats all others, since title lines are full of spaces.
  CsvReader(const SourceFile& file, const std::vector<std::string>& wanted)
      : name_{file.name}, input_{file.open()} {
    if (const auto codec = split_compression(name_).second;
        codec != arrow::Compression::UNCOMPRESSED) {
      codec_ = unwrap(arrow::util::Codec::Create(codec), name_);
      input_ = unwrap(arrow::io::CompressedInputStream::Make(codec_.get(), input_), name_);
    }
    options_.newlines_in_values = true;
    options_.ignore_empty_lines = false;  // They count, so that messages can name a line.
    read_more();
    if (text_.starts_with("\xEF\xBB\xBF")) text_.erase(0, 3);
    if (text_.starts_with("PAR1\x15"))
      fail({name_, ": it is Parquet and not CSV; open it with parquet"});
    if (text_.substr(0, 4096).contains('\0')) {
      fail({name_, ": not text in UTF-8, but in UTF-16 or binary; save it as CSV in UTF-8"});
    }
    Header best;
    find_header(wanted, ",;\t|", best);
    find_header(wanted, " ", best);
    if (best.cells.empty()) fail({name_, ": the file is empty; replace or remove it"});
    header_ = std::move(best.cells);
    options_.delimiter = best.separator;
    line_ = best.line + 1;
    text_.erase(0, best.end);
    if (separator() == ' ') text_ = collapse_spaces_(text_);
  }

  /// What pandas calls a column whose header is empty.
  static std::string unnamed(std::size_t cell) { return join({"Unnamed: ", cell}); }

  [[nodiscard]] const std::vector<std::string>& header() const { return header_; }
  [[nodiscard]] char separator() const { return options_.delimiter; }

  /// Calls `visit(line, cells)` for each non-empty row, until `visit` returns false. Lines count
  /// from 1, and a line break within quotes does not count.
  template <class Visit>
  void for_each_row(const Visit& visit) {
    const std::size_t width = header_.size();
    for (std::vector<std::string_view> cells; !text_.empty() || !ended_;) {
      const Index first_line = line_;
      const auto parser = parse_piece();
      cells.resize(to_size(parser->num_rows()) * width);
      for (std::size_t column = 0; column < width; ++column) {
        for_each_cell(*parser, column, [&, at = column](std::string_view cell) mutable {
          cells[std::exchange(at, at + width)] = cell;
        });
      }
      auto skipped = blank_lines_.begin();
      Index line = first_line;
      for (auto rest = std::span{std::as_const(cells)}; !rest.empty();
           rest = rest.subspan(width), ++line) {
        for (; skipped != blank_lines_.end() && *skipped == line; ++skipped) ++line;
        const auto row = rest.first(width);
        if (!std::ranges::all_of(row, &std::string_view::empty) && !visit(line, row)) return;
      }
    }
  }

 private:
  static constexpr Index piece_bytes = 1 << 20;
  static constexpr Index longest_row = 64 << 20;
  static constexpr Index max_title_lines = 100;

  struct Header {
    std::pair<Index, bool> score{-1, false};  ///< Names found, and if it has several cells.
    std::vector<std::string> cells;
    char separator = ',';
    Index line = 0;
    std::size_t end = 0;
  };

  void read_more() {
    const auto bytes = unwrap(input_->Read(std::max(piece_bytes, length(text_))), name_);
    const auto piece = static_cast<std::string_view>(*bytes);
    text_ += separator() == ' ' ? std::string_view{collapse_spaces_(piece)} : piece;
    ended_ = bytes->size() == 0;
  }

  /// Cells come without the spaces around them, unless they are in quotes.
  template <class Visit>
  void for_each_cell(const arrow::csv::BlockParser& parser, std::size_t column, Visit visit) const {
    // Newer releases of Arrow pass a further flag.
    const auto take = [&](const std::uint8_t* data, std::uint32_t size, bool quoted,
                          auto... /*more*/) {
      // NOLINTNEXTLINE(*-reinterpret-cast)
      const std::string_view cell{reinterpret_cast<const char*>(data), size};
      visit(quoted ? cell : trimmed(cell));
      return arrow::Status::OK();
    };
    unwrap(parser.VisitColumn(static_cast<std::int32_t>(column), take), name_);
  }

  /// The cells of the row that `text` begins with.
  [[nodiscard]] std::vector<std::string> first_row(std::string_view text, char separator) const {
    auto options = options_;
    options.delimiter = separator;
    const std::string row = separator == ' ' ? SpaceCollapser{}(text) : std::string{text};
    arrow::csv::BlockParser parser{options, -1, -1, 1};
    std::uint32_t used = 0;
    std::vector<std::string> cells;
    if (!parser.ParseFinal(row, &used).ok() || parser.num_rows() == 0) return {};
    for (std::size_t column = 0; column < to_size(parser.num_cols()); ++column) {
      for_each_cell(parser, column,
                    [&](std::string_view cell) { cells.emplace_back(trimmed(cell)); });
    }
    return cells;
  }

  void find_header(const std::vector<std::string>& wanted, std::string_view separators,
                   Header& best) const {
    std::size_t at = 0;
    for (Index line = 1;
         line <= max_title_lines && at < text_.size() && best.score.first < length(wanted);
         ++line) {
      const std::size_t end = std::min(text_.find_first_of("\r\n", at), text_.size() - 1) + 1;
      const std::size_t next = end + (text_.compare(end - 1, 2, "\r\n") == 0 ? 1 : 0);
      for (const char separator : separators) {
        auto cells = first_row(std::string_view{text_}.substr(at, end - at), separator);
        const auto is_there = [&](const std::string& name) {
          for (std::size_t i = 0; i < cells.size(); ++i) {
            if (same_but_for_case(cells[i].empty() ? unnamed(i) : cells[i], name)) return true;
          }
          return false;
        };
        const std::pair<Index, bool> score{std::ranges::count_if(wanted, is_there),
                                           cells.size() > 1};
        if (score > best.score) best = {score, std::move(cells), separator, line, next};
      }
      at = next;
    }
  }

  /// Parses the complete rows that have been read so far, and removes them from `text_`.
  std::unique_ptr<arrow::csv::BlockParser> parse_piece() {
    check_interrupt();
    std::string refusal;
    options_.invalid_row_handler = [&](const arrow::csv::InvalidRow& row) {
      if (row.text.find_first_not_of(std::string{" \t\r\n\x1A"} + separator()) ==
          std::string_view::npos) {
        blank_lines_.push_back(row.number);
        return arrow::csv::InvalidRowResult::Skip;
      }
      refusal =
          join({name_, ": line ", row.number, " has ", row.actual_columns,
                " cells and the header has ", row.expected_columns,
                separator() == ' ' ? "; the file is split at spaces, so name every column and put "
                                     "quotes around a cell with one: "
                                   : "; fix or remove it: ",
                quote(row.text)});
      return arrow::csv::InvalidRowResult::Error;
    };
    for (;; read_more()) {
      if (length(text_) < piece_bytes / 2 && !ended_) continue;
      auto parser = std::make_unique<arrow::csv::BlockParser>(
          options_, static_cast<std::int32_t>(header_.size()), line_);
      std::uint32_t used = 0;
      blank_lines_.clear();
      // A piece must not end between a carriage return and its line feed.
      if (ended_ && !text_.ends_with('\n')) text_ += '\n';
      const std::string_view text{text_.data(), text_.size() - (text_.ends_with('\r') ? 1 : 0)};
      const arrow::Status status = parser->Parse(text, &used);
      if (!refusal.empty()) throw Error{refusal};
      unwrap(status, name_);
      text_.erase(0, used);
      line_ += parser->total_num_rows();
      if (used > 0) return parser;
      if (ended_ || length(text_) > longest_row) {
        fail({name_, ": line ", line_, " has a quote that is never closed; fix it"});
      }
    }
  }

  std::string name_;
  std::unique_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::io::InputStream> input_;
  arrow::csv::ParseOptions options_;
  std::vector<std::string> header_;
  SpaceCollapser collapse_spaces_;
  std::string text_;  // Read, and not parsed yet.
  Index line_ = 1;    // The line on which `text_` begins.
  std::vector<Index> blank_lines_;
  bool ended_ = false;
};

}  // namespace ddpstream::detail
