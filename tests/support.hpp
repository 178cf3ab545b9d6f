#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <numeric>
#include <ostream>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <ddpstream/core.hpp>

namespace ds = ddpstream;

/// Checks that `expression` throws a ddpstream::Error whose message has `text` in it.
#define CHECK_FAILS(expression, text) \
  CHECK_THROWS_WITH_AS(static_cast<void>(expression), doctest::Contains(text), ds::Error)

template <class T>
struct doctest::StringMaker<std::vector<T>> {
  static String convert(const std::vector<T>& values) {
    String text = "[";
    for (const T& value : values) text += toString(value) + " ";
    return text + "]";
  }
};

using Ints = std::vector<int>;
using Batches = std::vector<Ints>;

inline Ints count_to(int size) {
  Ints numbers(static_cast<std::size_t>(size));
  std::ranges::iota(numbers, 0);
  return numbers;
}

inline ds::RankShard<> as_rank(ds::Index rank, ds::Index world) {
  return ds::RankShard{ds::Shard{rank, world}};
}

inline ds::RankShard<> alone() { return as_rank(0, 1); }

/// The steps of an epoch.
template <class Epoch>
auto drain(Epoch&& epoch) {
  std::vector<typename std::remove_cvref_t<Epoch>::Step> steps;
  for (auto& step : std::forward<Epoch>(epoch)) steps.push_back(std::move(step));
  return steps;
}

/// The samples of a pipeline that has no shard yet.
auto samples_of(const auto& pipeline, int epoch = 0) {
  return drain((pipeline | alone()).epoch(epoch));
}

template <class T>
std::vector<T> operator+(std::vector<T> first, const std::vector<T>& second) {
  first.append_range(second);
  return first;
}

template <class T>
std::vector<T> flat(const std::vector<std::vector<T>>& batches) {
  std::vector<T> samples;
  for (const auto& batch : batches) samples.append_range(batch);
  return samples;
}

template <class T>
std::vector<T> sorted(std::vector<T> values) {
  std::sort(values.begin(), values.end());
  return values;
}

/// The least that a range can be: move-only, single-pass and unsized, with move-only iterators and
/// a sentinel of another type.
template <class T>
class OneShot {
 public:
  struct End {};

  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(std::unique_ptr<std::vector<T>> values) : values_{std::move(values)} {}

    T& operator*() const { return values_->at(at_); }
    Iterator& operator++() {
      ++at_;
      return *this;
    }
    void operator++(int) { ++at_; }
    bool operator==(End /*end*/) const { return at_ == values_->size(); }

   private:
    std::unique_ptr<std::vector<T>> values_;
    std::size_t at_ = 0;
  };

  explicit OneShot(std::vector<T> values)
      : values_{std::make_unique<std::vector<T>>(std::move(values))} {}

  Iterator begin() { return Iterator{std::move(values_)}; }
  static End end() { return {}; }

 private:
  std::unique_ptr<std::vector<T>> values_;
};

static_assert(std::ranges::input_range<OneShot<int>> && !std::ranges::forward_range<OneShot<int>>);

// Kinds of source, for tests that run over several.
struct Vector {
  static auto make(int count) { return count_to(count); }
};
struct SinglePass {
  static auto make(int count) { return OneShot{count_to(count)}; }
};

/// An indexed source of several blocks, as a table is.
struct InBlocks : ds::Stage {
  template <ds::Indexed Upstream>
  struct Sequence {
    Upstream upstream;
    std::vector<ds::Index> bounds;

    [[nodiscard]] std::span<const ds::Index> edges() const { return bounds; }
    [[nodiscard]] ds::SampleId id(ds::Index i) const { return upstream.id(i); }
    [[nodiscard]] auto reader() const { return upstream.reader(); }
  };

  explicit InBlocks(std::vector<ds::Index> edges) : bounds{std::move(edges)} {}

  template <ds::Indexed Upstream>
  auto open(Upstream upstream, const ds::Context& /*context*/) const {
    return Sequence<Upstream>{.upstream = std::move(upstream), .bounds = bounds};
  }

  std::vector<ds::Index> bounds;
};

/// A user's daily row. Its value, 100 * id + day, tells it from all others.
struct Row {
  int id;
  int day;
  int value;
};

/// Ids from 1 with these numbers of rows, and days from 1. The default gives 14 windows of 4.
inline std::vector<Row> panel(const Ints& lengths = {10, 7, 5, 4, 3}) {
  std::vector<Row> rows;
  for (int id = 1; const int length : lengths) {
    for (int day = 1; day <= length; ++day)
      rows.push_back({.id = id, .day = day, .value = (100 * id) + day});
    ++id;
  }
  return rows;
}

inline auto by_user() { return ds::GroupBy{&Row::id}.order_by(&Row::day); }
inline auto windows_of_four() { return ds::SlidingWindow<4>{}.horizon(0); }

/// Names each window by the value of its first row.
inline auto first_value() {
  return ds::Map{[](const auto& window) { return window.front().value; }};
}

inline Ints panel_windows() {
  return {101, 102, 103, 104, 105, 106, 107, 201, 202, 203, 204, 301, 302, 401};
}
