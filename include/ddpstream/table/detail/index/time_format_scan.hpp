#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ddpstream/table/detail/decode/row_reader.hpp"

namespace ddpstream::detail {

/// Finds the common format of a table's times, by scanning the column if it is text.
class TimeFormatScan {
 public:
  TimeFormatScan(const Dataset& dataset, Index threads)
      : dataset_{&dataset}, format_{dataset.time_format()} {
    if (!dataset.has_time()) return;
    std::vector<Seen> seen(dataset.chunks().size());
    parallel_for(seen.size(), threads, [&](std::size_t i) { seen[i] = scan(dataset.chunks()[i]); });
    for (std::size_t i = 0; i < seen.size(); ++i) add(seen[i], dataset.chunks()[i].file);
  }

  [[nodiscard]] TimeFormat format() const {
    TimeFormat format = format_.value_or(TimeFormat{});
    format.order = dataset_->options().date_order;
    if (format.order == DateOrder::unknown && orders_.size() == 1) format.order = *orders_.begin();
    if (!dataset_->options().zone.empty() && format.unit > TimeUnit::day) {
      format.utc = true;
      format.least_offset = format.most_offset = 0;  // The zone takes their place.
    }
    return format;
  }

  /// Empty unless some times have a zone and the zone of others is unknown.
  [[nodiscard]] std::string mixed_zones() const {
    if (zoned_.empty() || naive_.empty() || !dataset_->options().zone.empty()) return "";
    const auto name = [this](const std::set<std::size_t>& files) {
      return dataset_->files()[*files.begin()].name();
    };
    return join({"column \"", dataset_->spec().time, "\" has times with a zone in ",
                 counted(zoned_.size(), "file", "files"), ", such as ", name(zoned_),
                 ", and without one in ", naive_.size(), ", such as ", name(naive_),
                 ". The latter would count as UTC, so rows may be out of order; give the table ",
                 "their zone"});
  }

 private:
  struct Seen {
    std::optional<TimeFormat> format{};
    bool alike = true;
    bool zoned = false;
    bool naive = false;
    std::set<DateOrder> orders{};
  };

  [[nodiscard]] Seen scan(const Chunk& chunk) const {
    const Field& field = *dataset_->fields(chunk).time;  // NOLINT(*-unchecked-optional-access)
    if (field.type.unit && field.pattern == nullptr) {
      return {.zoned = field.type.utc,
              .naive = field.type.kind == ValueKind::calendar && !field.type.utc};
    }
    Seen seen;
    std::string last;
    const DateOrder given = dataset_->options().date_order;
    for_each_cell(*dataset_, chunk, field, [&](const Cell& cell) {
      const auto* text = std::get_if<std::string_view>(&cell);
      if (text != nullptr && *text == last) return;
      auto time = read_time(cell, field.type, field.pattern, given);
      if (text != nullptr) last = *text;
      if (text != nullptr && field.pattern == nullptr && given == DateOrder::unknown) {
        if (const DateOrder order = order_needed_by(trimmed(last)); order != DateOrder::unknown)
          seen.orders.insert(order);
        for (const DateOrder order : {DateOrder::day_first, DateOrder::month_first}) {
          if (!time) time = read_time(cell, field.type, nullptr, order);
        }
      }
      if (!time) return;  // Decoding reports the error, if the row is kept.
      const TimeFormat& format = time->format();
      seen.alike &= widen(seen.format, format);
      seen.zoned |= format.utc;
      seen.naive |=
          text != nullptr && is_calendar(format.unit) && !format.utc;  // Spark's are in UTC.
    });
    return seen;
  }

  /// The order that a date has by default, so that inferring an order never changes its value.
  static DateOrder order_needed_by(std::string_view text) {
    if (Scanner{text}.take_while(is_digit).size() > 2) return DateOrder::unknown;
    const auto unaided = parse_instant(text, DateOrder::unknown);
    const auto agrees = [&](DateOrder order) {
      const auto read = parse_instant(text, order);
      return read && read->days == unaided->days;
    };
    if (!unaided || agrees(DateOrder::day_first) == agrees(DateOrder::month_first))
      return DateOrder::unknown;
    return agrees(DateOrder::day_first) ? DateOrder::day_first : DateOrder::month_first;
  }

  void add(const Seen& seen, std::size_t file) {
    if (seen.zoned) zoned_.insert(file);
    if (seen.naive) naive_.insert(file);
    orders_.insert(seen.orders.begin(), seen.orders.end());
    if (!seen.format || (seen.alike && widen(format_, *seen.format))) return;
    fail({dataset_->location(), ": column \"", dataset_->spec().time,
          "\" has both numbers and dates; write it one way"});
  }

  const Dataset* dataset_;
  std::optional<TimeFormat> format_;
  std::set<DateOrder> orders_;
  std::set<std::size_t> zoned_;  // Indices of files.
  std::set<std::size_t> naive_;
};

}  // namespace ddpstream::detail
