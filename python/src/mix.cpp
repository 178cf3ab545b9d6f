// Mix.

#include "stage.hpp"

namespace binding {
namespace {

using detail::Marks;
using OptionalIndex = std::optional<Index>;

struct Mix {
  detail::MixSettings settings;
  Traits traits;
  std::vector<Marks> marks;

  Mix(const std::vector<Traits>& sources, const std::vector<double>& weights,
      const std::vector<std::string>& names, OptionalIndex samples, const nb::object& seed,
      OptionalIndex lanes)
      : settings{.samples = samples ? detail::at_least(1, "the number of samples", *samples) : 0,
                 .seed = seed_of(seed)},
        traits{sources.at(0)} {
    settings.set_weights(weights, weights.size());
    settings.set_names(names, names.size());
    traits.plan = {.shard = {}, .shuffled = true};
    for (const Traits& source : sources) {
      source.require(detail::mix_rules);
      marks.push_back(source.marks);
      traits.plan.skips |= source.plan.skips;
      traits.plan.lanes = std::max(traits.plan.lanes, source.plan.lanes);
      for (bool Traits::* all : {&Traits::native, &Traits::timed}) traits.*all &= source.*all;
      for (bool Traits::*any :
           std::array<bool Traits::*, 2>{&Traits::of_table, &Traits::lengths_vary})
        traits.*any |= source.*any;
      traits.table &= source.table;
      traits.groups &= source.groups;
      traits.windows &= source.windows;
    }
    if (lanes) traits.plan.lanes = detail::at_least(1, "the lane count", *lanes);
    traits.marks = detail::mix_marks;
    traits.columns = traits.runs = false;
    traits.native &= traits.table || traits.windows;
    traits.lengths_vary &= !samples;
  }

  /// The samples stay in C++ if all sources have the same type. It also returns the new `resumed`.
  [[nodiscard]] std::pair<Samples, std::string> open(std::vector<Samples> sources,
                                                     const std::vector<std::string>& schemas,
                                                     const OpenContext& opening,
                                                     std::string resumed) const {
    for (Samples& source : sources) source = source.erased();
    const auto differs = [type = sources.at(0).value.index()](const Samples& one) {
      return one.value.index() != type;
    };
    if (std::ranges::any_of(sources, differs)) {
      for (Samples& source : sources) source = source.objects();
    }
    Samples mixed =
        sources[0]
            .visit<AnySequence<ds::TableWindow>, AnySequence<ds::TableRecord>, Documents, Objects>(
                [&]<class S>(const S& /*first*/) {
                  std::vector<detail::MixSource<ds::Sample<S>>> all;
                  all.reserve(sources.size());
                  for (const Samples& source : sources)
                    all.push_back({source.as<S>(), marks.at(all.size())});
                  detail::require_one_schema(all, [&](std::size_t i) { return schemas.at(i); });
                  return Samples::erase(
                      detail::MixedSequence{std::move(all), settings, opening.context, resumed});
                });
    return {std::move(mixed), resumed};
  }
};

}  // namespace

void bind_mix(nb::module_& module) {
  nb::class_<Mix>{module, "Mix"}
      .def(nb::init<const std::vector<Traits>&, const std::vector<double>&,
                    const std::vector<std::string>&, OptionalIndex, const nb::object&,
                    OptionalIndex>())
      .def_ro("traits", &Mix::traits, nb::rv_policy::copy)
      .def("open", &Mix::open)
      .def("describe",
           [](const Mix& mix, const std::vector<detail::Description>& sources) {
             return mix.settings.describe(sources);
           })
      .def("quotas", [](const Mix& mix, const std::vector<Index>& sizes) {
        return mix.settings.quotas_for(sizes);
      });
}

}  // namespace binding
