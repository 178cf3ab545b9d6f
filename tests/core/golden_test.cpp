#include "golden.hpp"

TEST_CASE("golden: the ids of samples") {
  const auto numbers = ds::from(count_to(50));
  const ds::FlatMap thrice{[](int n) { return Ints{n, n, n}; }};
  CHECK(fold_ids(numbers | alone()) == 0x4ad374877e176ff0);
  CHECK(fold_ids(numbers | ds::Shuffle{1} | ds::Take{20} | as_rank(1, 3)) == 0x3d8c982407ac8bb6);
  CHECK(fold_ids(numbers | ds::Shuffle{1} | ds::SplitByKey{0.5, std::identity{}}.valid() |
                 alone()) == 0xab44a9fafed78ba7);
  CHECK(fold_ids(numbers | as_rank(1, 2) | ds::WorkerShard<2>{} | thrice |
                 ds::ShuffleBuffer{1, 7}) == 0xb0b2532fac1e81d3);
}

TEST_CASE("golden: the ids of batches") {
  CHECK(fold_ids(count_to(50) | as_rank(1, 3) | ds::Batch{4}) == 0x5ca576c4bf3f02a2);
  CHECK(fold_ids(OneShot{count_to(50)} | as_rank(1, 3) | ds::Batch{4}) == 0xee1c96e971005a09);
}

TEST_CASE("golden: the ids of groups and windows") {
  CHECK(fold_ids(panel() | by_user() | alone()) == 0x63865b1e6741c3dc);
  CHECK(fold_ids(panel() | by_user() | windows_of_four().stride(2) | alone()) ==
        0x6fd60a6c112f3a2a);
  CHECK(fold_ids(panel() | by_user().adjacent() | windows_of_four() | alone()) ==
        0x66192332e2b0a237);
  CHECK(fold_ids(count_to(50) | windows_of_four() | alone()) == 0x97c98de40dd76c7e);
  CHECK(fold_ids(OneShot{count_to(50)} | windows_of_four() | alone()) == 0x97c98de40dd76c7e);
}
