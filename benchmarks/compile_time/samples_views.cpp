#include <ranges>
#include <vector>

namespace views = std::views;

int main(int argc, char** /*argv*/) {
  const std::vector numbers(1000, argc);
  auto pipeline = numbers | views::filter([](int n) { return n % 3 != 0; }) |
                  views::transform([](int n) { return 2 * n; }) | views::take(100) |
                  views::stride(argc) | views::chunk(8);
  int sum = 0;
  for (const auto batch : pipeline) sum += *batch.begin();
  return sum;
}
