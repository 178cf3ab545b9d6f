// Usage: train-tests RANKS [doctest's options]. With DDPSTREAM_TEST_CUDA set it uses NCCL.
#define DOCTEST_CONFIG_IMPLEMENT
#include "train/ranks.hpp"

namespace {

const ds::World*& current_world() {
  static const ds::World* world = nullptr;
  return world;
}

}  // namespace

const ds::World& world() { return *current_world(); }

int main(int argc, char** argv) {
  const bool on_gpu = ds::detail::variable("DDPSTREAM_TEST_CUDA") != nullptr;
  const ds::RunOptions options{.nproc = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1,
                               .device = on_gpu ? ds::DeviceChoice::cuda : ds::DeviceChoice::cpu,
                               .timeout = std::chrono::seconds{60}};
  return ds::run(argc, argv, options, [&](const ds::World& joined) {
    current_world() = &joined;
    doctest::Context context{argc, argv};
    for (int ranks = 1; ranks <= 4; ++ranks) {
      if (ranks != joined.size())
        context.addFilter("test-suite-exclude", (std::to_string(ranks) + " ranks").c_str());
    }
    context.setOption("minimal", !joined.is_leader());
    if (joined.any(context.run() != 0)) throw ds::Error{"a test has failed"};
  });
}
