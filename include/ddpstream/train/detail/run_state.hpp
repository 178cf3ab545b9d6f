#pragma once

#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <ATen/Context.h>
#include <ATen/core/Generator.h>

#include "ddpstream/core/position.hpp"
#include "ddpstream/tensor/detail/archive.hpp"
#include "ddpstream/train/checkpoint.hpp"
#include "ddpstream/train/detail/history.hpp"
#include "ddpstream/train/epoch_report.hpp"
#include "ddpstream/train/plateau.hpp"
#include "ddpstream/train/tally.hpp"

// A training run's state other than its weights and optimizer, and how that is checkpointed.
namespace ddpstream::detail {

/// LibTorch's default generators that one rank draws from: the CPU's, and its GPU's.
inline std::vector<at::Generator> generators_of(const World& world) {
  std::vector<at::Generator> generators{at::globalContext().defaultGenerator(at::kCPU)};
  if (!world.device().is_cpu())
    generators.push_back(at::globalContext().defaultGenerator(world.device()));
  return generators;
}

inline void seed_generators(const World& world, std::uint64_t seed, Index step) {
  for (at::Generator& generator : generators_of(world)) {
    const std::scoped_lock lock{generator.mutex()};
    generator.set_current_seed(hash_words(seed, world.rank(), step));
  }
}

inline c10::IValue to_dict(const Scores& scores) {
  auto dict = make_dict();
  for (const auto& [name, score] : scores) dict.insert(name, score);
  return dict;
}

inline Scores to_scores(const c10::IValue& dict) {
  Scores scores;
  for (const auto& entry : dict.toGenericDict())
    scores[entry.key().toStringRef()] = entry.value().toDouble();
  return scores;
}

struct RunState {
  // The same on every rank.
  Index step = 0;
  double lr_scale = 1;
  Plateau plateau;
  std::vector<EpochReport> history;

  // This rank's progress in the current epoch.
  Position position;
  Tally tally;
  Scores counters;  ///< `samples`, `dropped`, `skipped`, and `data`, `compute` and `sync` seconds.

  /// Gathers every rank's state into the leader's checkpoint. All ranks must call it.
  void save(Checkpoint& checkpoint, const World& world) const {
    checkpoint.put("step", step);
    checkpoint.put("epoch", position.epoch);
    checkpoint.put("lr_scale", lr_scale);
    checkpoint.put("plateau", std::tuple{plateau.best, plateau.since_best, plateau.since_cut});
    checkpoint.put("history", stored_history(history));

    std::vector<c10::IValue> ranks;
    for (const auto& bytes : world.all_gather(to_archive(own_part(world)))) {
      if (world.is_leader()) ranks.push_back(from_archive(bytes));
    }
    checkpoint.put("ranks", c10::ivalue::Tuple::create(std::move(ranks)));
  }

  /// At another world size, the saved sums are spread over the ranks and the generators reseeded.
  void restore(const Checkpoint& checkpoint, const World& world, std::uint64_t seed) {
    step = checkpoint.get("step").toInt();
    lr_scale = checkpoint.get("lr_scale").toDouble();
    std::tie(plateau.best, plateau.since_best, plateau.since_cut) =
        checkpoint.get("plateau").to<std::tuple<double, Index, Index>>();
    history = restored_history(checkpoint.get("history"));

    const std::vector<c10::IValue> ranks = checkpoint.get("ranks").toTupleRef().elements().vec();
    for (Index old = world.rank(); old < length(ranks); old += world.size()) {
      const auto part = ranks[to_size(old)].toGenericDict();
      tally.merge(part.at("tally"));
      for (const auto& [name, sum] : to_scores(part.at("counters"))) counters[name] += sum;
    }
    const auto part = ranks[to_size(world.rank()) % ranks.size()].toGenericDict();
    position = Position::parse(part.at("position").toStringRef());
    seed_generators(world, seed, step);
    if (length(ranks) == world.size()) restore_generators(part.at("generators"), world);
  }

 private:
  [[nodiscard]] c10::IValue own_part(const World& world) const {
    std::vector<c10::IValue> states;
    for (at::Generator& generator : generators_of(world)) {
      const std::scoped_lock lock{generator.mutex()};
      states.emplace_back(generator.get_state());
    }
    auto part = make_dict();
    part.insert("position", position.to_string());
    part.insert("generators", c10::ivalue::Tuple::create(std::move(states)));
    part.insert("tally", tally.state());
    part.insert("counters", to_dict(counters));
    return part;
  }

  static void restore_generators(const c10::IValue& saved, const World& world) {
    const auto& states = saved.toTupleRef().elements();
    std::vector<at::Generator> generators = generators_of(world);
    for (std::size_t i = 0; i < std::min(states.size(), generators.size()); ++i) {
      const std::scoped_lock lock{generators[i].mutex()};
      generators[i].set_state(states[i].toTensor());
    }
  }
};

}  // namespace ddpstream::detail
