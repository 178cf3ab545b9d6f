#pragma once

#include "samples.hpp"

// Carries out a stage's `Transition` at run time, as core/stages/detail/compose.hpp does at compile
// time. The package's `Pipeline` keeps the chain of stages, so that Python can pickle and collect
// it.

namespace binding {

/// What C++ keeps in a pipeline's type and its plan.
struct Traits : detail::Facts {
  detail::Plan plan{};
  bool native = false;        ///< Its samples are still C++'s own windows or rows of a table.
  bool timed = false;         ///< Its groups have an `order_by`.
  bool lengths_vary = false;  ///< Its epochs may differ in their number of samples.

  void require(detail::Rules rules) const {
    if (const char* message = detail::violation(rules, *this)) throw ds::Error{message};
  }
};

/// What a stage makes of its samples. C++ deduces this from the type that the stage opens.
enum class Output : unsigned char {
  runs,       ///< The same type of sequence as it was given.
  reordered,  ///< The same samples in another order, or some of them.
  objects,    ///< The same, but the stage calls Python, so they become Python objects.
  mapped,     ///< Other samples.
};

/// A stage that has been added to a pipeline.
struct Stage {
  Traits after;
  detail::Transition transition;
  detail::Description description;
  std::function<Samples(const Samples&, const OpenContext&)> open;
};

/// Within a handler, adds where its sample came from to a Python exception.
void note_origins(const std::vector<ds::Origin>& origins);

/// A stage's stream, whose samples come from those of `input` one by one.
Samples with_origins_of(const Samples& input, Samples output);

/// `open(shared stage, samples, context)` opens it.
template <class S>
Stage attach(const Traits& before, S stage, detail::Transition transition, Output output,
             auto open) {
  before.require(transition.rules);
  Traits after = before;
  if constexpr (requires { stage.configure(before, after.plan); })
    stage.configure(before, after.plan);
  after.marks = transition.marks_after(before);
  after.indexed = before.indexed && transition.input != detail::Input::stream;
  if (!transition.opens) return {after, transition, {}, {}};
  after.runs &= output == Output::runs && after.indexed;
  after.native &= output <= Output::reordered && after.indexed;
  if (output == Output::mapped) after.table = after.groups = after.windows = after.columns = false;
  const auto shared = detail::share<const S>(std::move(stage));
  return {
      after, transition, detail::description_of_stage(*shared),
      [shared, open, transition](const Samples& samples, const OpenContext& opening) -> Samples {
        Samples opened = open(shared, samples, opening.context);
        return transition.elementwise ? with_origins_of(samples, std::move(opened)) : opened;
      }};
}

template <class S, class In>
Samples open_on(const detail::Shared<const S>& stage, const In& in, const ds::Context& context) {
  if constexpr (detail::Opens<S, In>) return Samples::erase(stage->open(in, context), stage.owner);
  detail::fail({"this stage cannot take the samples of the stage before it"});
}

/// Opens a stage on whichever erased sequence or stream it can take.
template <Output O>
inline constexpr auto open_erased = []<class S>(const detail::Shared<const S>& stage,
                                                const Samples& samples,
                                                const ds::Context& context) {
  const auto open = [&](const auto& in) { return open_on(stage, in, context); };
  if constexpr (O == Output::reordered) {  // NOLINT(*-c-style-cast): it means O
    return samples.erased()
        .visit<AnySequence<ds::TableWindow>, AnySequence<ds::TableRecord>, Documents, Objects,
               ObjectStream>(open);
  } else {
    return samples.objects().visit<Objects, ObjectStream>(open);
  }
};

/// The usual binding of a stage.
template <Output O, class S>
Stage attach(const Traits& before, S stage) {
  return attach(before, std::move(stage), S::transition(before), O, open_erased<O>);
}

/// A negative seed is the same one as in C++.
inline std::uint64_t seed_of(const nb::object& seed) {
  return PyLong_AsUnsignedLongLongMask(nb::int_(seed).ptr());
}

/// A Python function as a key or a time.
inline auto projection_of(const nb::object& function) {
  return [function](const nb::object& sample) { return Value{function(sample)}; };
}

/// A Python iterable as an input range.
struct Iterable {
  nb::object object;

  /// Unlike nanobind's own, it is a standard iterator.
  struct Iterator {
    using value_type = nb::object;
    using difference_type = std::ptrdiff_t;

    nb::object operator*() const { return current; }
    Iterator& operator++() {
      current = nb::steal(PyIter_Next(iterator.ptr()));
      if (!current.is_valid() && PyErr_Occurred() != nullptr) throw nb::python_error{};
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !current.is_valid(); }

    nb::object iterator;
    nb::object current{};
  };

  [[nodiscard]] Iterator begin() const { return ++Iterator{nb::iter(object)}; }
  static std::default_sentinel_t end() { return {}; }
};

}  // namespace binding
