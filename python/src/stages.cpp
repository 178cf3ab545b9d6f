// The stages that map, order and shard samples.

#include "stage.hpp"

namespace binding {
namespace {

using enum Output;
using detail::Marks;
using OptionalIndex = std::optional<Index>;

/// A user's function, whose exceptions get their sample's origin.
struct Function {
  /// An exception of a type that the function's Map skips.
  struct Skippable : std::runtime_error {
    using runtime_error::runtime_error;
  };

  nb::object function;
  nb::object skip{};

  nb::object operator()(const nb::object& sample, auto... more) const {
    try {
      return function(sample, more...);
    } catch (const nb::python_error& error) {
      if (!skip.is_valid() || !error.matches(skip)) throw;
      throw Skippable{nb::repr(error.value()).c_str()};
    }
  }

  static void note(const std::vector<ds::Origin>& origins) { note_origins(origins); }
};

void bind_functions(nb::module_& module) {
  module.def("map", [](const Traits& before, const nb::object& function) {
    return attach(before, ds::Map{Function{function}}, detail::map_transition, mapped,
                  open_erased<mapped>);
  });
  module.def("skipping_map", [](const Traits& before, const nb::object& function,
                                const nb::object& skip, OptionalIndex most) {
    return attach<mapped>(before,
                          ds::Map{Function{function, skip}}.skip<Function::Skippable>(most));
  });
  module.def("random_map",
             [](const Traits& before, const nb::object& seed, const nb::object& function) {
               return attach<mapped>(before, ds::RandomMap{seed_of(seed), Function{function}});
             });
  module.def("flat_map", [](const Traits& before, const nb::object& function) {
    return attach<mapped>(
        before, ds::FlatMap{[function](const nb::object& one) { return Iterable{function(one)}; }});
  });
  module.def("filter", [](const Traits& before, const nb::object& keeps) {
    return attach<objects>(
        before, ds::Filter{[keeps](const nb::object& one) { return nb::bool_(keeps(one)); }});
  });
  module.def("random_for", [](const nb::object& seed, Index epoch, SampleId id) {
    return detail::random_for(seed_of(seed), epoch, id);
  });
}

void bind_order(nb::module_& module) {
  module.def("take", [](const Traits& before, Index count) {
    return attach<reordered>(before, ds::Take{count});
  });
  module.def("shuffle", [](const Traits& before, const nb::object& seed, OptionalIndex lanes) {
    const ds::Shuffle stage{seed_of(seed)};
    return attach<reordered>(before, lanes ? stage.lanes(*lanes) : stage);
  });
  module.def("shuffle_buffer", [](const Traits& before, const nb::object& seed, Index size) {
    return attach<objects>(before, ds::ShuffleBuffer{seed_of(seed), size});
  });
}

/// The rank is not known until an epoch opens. `Samples` has the work of the last two.
void bind_sharding(nb::module_& module) {
  module.def("rank_shard", [](const Traits& before, bool contiguous,
                              const std::optional<nb::object>& key) {
    if (key)
      return attach<objects>(before, ds::RankShard{ds::Shard{}, ds::ByKey{projection_of(*key)}});
    return contiguous ? attach<objects>(before, ds::RankShard{ds::Shard{}, ds::Contiguous{}})
                      : attach<objects>(before, ds::RankShard{ds::Shard{}});
  });
  module.def("replicated",
             [](const Traits& before) { return attach<objects>(before, ds::Replicated{}); });
  module.def("whole_groups",
             [](const Traits& before) { return attach<objects>(before, ds::WholeGroups{}); });
  module.def("worker_shard", [](const Traits& before, Index count, OptionalIndex prefetch) {
    const ds::WorkerShard<> stage{count};
    return attach<objects>(before, prefetch ? stage.prefetch(*prefetch) : stage);
  });
  module.def("batch", [](const Traits& before, Index size, bool is_global, bool drop_last) {
    const ds::Batch stage = is_global ? ds::Batch::global(size) : ds::Batch{size};
    detail::Transition transition = ds::Batch::transition(before);
    transition.opens = false;
    return attach(before, drop_last ? stage.drop_last() : stage, transition, objects,
                  open_erased<objects>);
  });
}

}  // namespace

void note_origins(const std::vector<ds::Origin>& origins) {
  try {
    throw;
  } catch (const nb::python_error& error) {
    package_attr("note_origin")(error.value(), text_of(detail::origin_text(origins)));
  } catch (...) {  // NOLINT(bugprone-empty-catch): the caller throws it on
  }
}

Samples with_origins_of(const Samples& input, Samples output) {
  const auto* before = std::get_if<ObjectStream>(&input.value);
  const auto* stream = std::get_if<ObjectStream>(&output.value);
  if (before == nullptr || stream == nullptr || !before->origins) return output;
  const auto next = [next = stream->next, origins = before->origins] {
    try {
      return next();
    } catch (const nb::python_error&) {
      note_origins(origins());
      throw;
    }
  };
  return {ObjectStream{next, stream->id, before->origins}};
}

void bind_stages(nb::module_& module) {
  nb::enum_<detail::Input>{module, "Input"}
      .value("any", detail::Input::any)
      .value("stream", detail::Input::stream)
      .value("forked", detail::Input::forked)
      .value("merged", detail::Input::merged);
  nb::class_<Stage>{module, "Stage"}
      .def_ro("after", &Stage::after, nb::rv_policy::copy)
      .def_ro("description", &Stage::description, nb::rv_policy::copy)
      .def_prop_ro("input", [](const Stage& stage) { return stage.transition.input; })
      .def_prop_ro("opens", [](const Stage& stage) { return stage.transition.opens; })
      .def_prop_ro("cached",
                   [](const Stage& stage) {
                     return stage.transition.cached && stage.after.indexed &&
                            !has(stage.after.marks, Marks::varies);
                   })
      .def("open", [](const Stage& stage, const Samples& samples, const OpenContext& context) {
        return stage.open(samples, context);
      });
  bind_functions(module);
  bind_order(module);
  bind_sharding(module);
}

}  // namespace binding
