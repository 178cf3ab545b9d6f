#include <ddpstream/array.hpp>

#include "support.hpp"

namespace {

using Tokens = std::vector<ds::Index>;

/// Document `n` repeats the token `n + 1`.
Batches with_lengths(const Ints& lengths) {
  Batches all;
  for (const int count : lengths) all.emplace_back(count, static_cast<int>(all.size()) + 1);
  return all;
}

std::vector<Tokens> packed_tokens(const Ints& lengths, const ds::Pack& pack) {
  std::vector<Tokens> rows;
  for (const ds::PackedRow& row : samples_of(with_lengths(lengths) | pack))
    rows.push_back(row.tokens);
  return rows;
}

template <class T>
Tokens values_in(const ds::Array<T>& array) {
  return {array.begin(), array.end()};
}

}  // namespace

TEST_CASE("Pack: the golden rows, by best fit and by cutting") {
  CHECK(packed_tokens({2, 0, 3, 6, 1, 3}, ds::Pack{4}) ==
        std::vector<Tokens>{{4, 4, 4, 4}, {3, 3, 3, 5}, {6, 6, 6, 0}, {1, 1, 4, 4}});
  CHECK(packed_tokens({2, 0, 3, 6}, ds::Pack{4}.cut().pad(9)) ==
        std::vector<Tokens>{{1, 1, 3, 3}, {3, 4, 4, 4}, {4, 4, 4, 9}});
  CHECK(packed_tokens({}, ds::Pack{4}).empty());
  CHECK_FAILS(ds::Pack{0}, "the length of a row");
}

TEST_CASE("Pack: a batch has labels, positions and bounds that keep to each document") {
  const auto rows = Batches{{5, 6, 7}, {8, 9}, {4}} | ds::Pack{4}.cut() | alone() | ds::Batch{2};
  const ds::PackedArrays batch = drain((rows | ds::ToArrays{}).epoch(0)).at(0);
  CHECK(values_in(batch.tokens) == Tokens{5, 6, 7, 8, 9, 4, 0, 0});
  CHECK(values_in(batch.segments) == Tokens{1, 1, 1, 2, 1, 2, 0, 0});
  CHECK(values_in(batch.positions) == Tokens{0, 1, 2, 0, 0, 0, 0, 0});
  CHECK(values_in(batch.labels) == Tokens{6, 7, -100, -100, -100, -100, -100, -100});
  CHECK(values_in(batch.cu_seqlens) == Tokens{0, 3, 4, 5, 6, 8});
  CHECK(batch.max_seqlen == 3);
}

TEST_CASE("Bucket: the golden order, in pools that fall and rise") {
  const auto sizes =
      samples_of(with_lengths({2, 5, 1, 7, 3, 4, 6}) | ds::Bucket{}.pool(3) |
                 ds::Map{[](const Ints& document) { return static_cast<int>(document.size()); }});
  CHECK(sizes == Ints{5, 2, 1, 3, 4, 7, 6});
}

TEST_CASE("Bucket: a length that changes between two reads is an error") {
  std::size_t reads = 0;
  const auto growing = [&reads](int /*sample*/) { return Ints(++reads); };
  CHECK_FAILS(drain((count_to(4) | ds::Map{growing} | ds::Bucket{} | alone()).epoch(0)),
              "sample 3 had length 4, and now has 5");
}
