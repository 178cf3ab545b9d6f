// Epochs. The core's `Epoch` counts the steps and positions of every Python pipeline.

#include <memory>

#include <unistd.h>

#include "stage.hpp"

namespace binding {
namespace {

using detail::Marks;
using detail::Plan;

/// The end of a pipeline. `open(context)` gives this rank's steps.
struct LastNode {
  nb::object open;
  detail::Description description;
  Traits traits;
  bool of_table_batches;

  /// Returns `use(pipeline)`. Only a table's batches are made by the epoch's own threads. Elsewhere
  /// `open` has started whatever workers there are.
  template <class Result>
  Result with_pipeline(const Plan& plan, const auto& use) const {
    const auto as = [&]<class Opened, Marks M>() -> Result {
      const auto opened = [call = open](const ds::Context& context) {
        const auto samples = nb::cast<Samples>(call(OpenContext{context}));
        return (std::same_as<ds::Sample<Opened>, TableBatch> ? samples : samples.objects())
            .template as<Opened>();
      };
      const detail::AnyNode<Opened> node{opened, [copy = description] { return copy; }};
      return use(detail::make_pipeline<Marks::ranked | M>(node, plan));
    };
    using enum Marks;
    using Batches = AnySequence<TableBatch>;
    if (of_table_batches) {
      return has(traits.marks, workers) ? as.template operator()<Batches, batched | workers>()
                                        : as.template operator()<Batches, batched>();
    }
    if (has(traits.marks, batched))
      return traits.indexed ? as.template operator()<Objects, batched>()
                            : as.template operator()<ObjectStream, batched>();
    return traits.indexed ? as.template operator()<Objects, none>()
                          : as.template operator()<ObjectStream, none>();
  }
};

/// Any of the core's epochs.
struct Epoch {  // NOLINT(*-special-member-functions): it is only ever held by pointer
  virtual ~Epoch() = default;

  /// Returns `end` after the last step.
  virtual nb::any next(const nb::object& end) = 0;
  [[nodiscard]] virtual ds::Position position() const = 0;
  [[nodiscard]] virtual Index steps() const = 0;
  [[nodiscard]] virtual Index samples() const = 0;
  [[nodiscard]] virtual Index dropped() const = 0;
  [[nodiscard]] virtual Index skipped() const = 0;
  [[nodiscard]] virtual std::pair<Index, Index> totals() const = 0;

  /// Takes back the latest of a table's batches, on which a Python function has failed.
  void fail() { failed = true; }

  bool failed = false;
};

template <class Pipeline>
class EpochOf final : public Epoch {  // NOLINT(*-special-member-functions)
  using Steps = decltype(std::declval<Pipeline>().epoch(0));
  static constexpr bool native = std::same_as<typename Steps::Step, TableBatch>;

 public:
  EpochOf(const Pipeline& pipeline, const ds::Position& start)
      : epoch_{std::make_unique<Steps>(pipeline.resume(start))} {}

  /// A forked child has none of the threads that it would wait for.
  ~EpochOf() override {
    if (native && getpid() != process_)
      static_cast<void>(epoch_.release());  // NOLINT(*-unused-return-value)
  }

  nb::any next(const nb::object& end) override {
    if (failed)
      detail::fail({"this epoch has already failed; resume from its position() to try again"});
    std::optional<nb::gil_scoped_release> released;
    if (native) {
      before_ = epoch_->position();
      released.emplace();
    }
    const auto step = epoch_->begin();
    const bool ended = step == epoch_->end();
    released.reset();
    if (ended) return nb::borrow<nb::any>(end);
    return nb::borrow<nb::any>(to_python(std::move(*step)));
  }

  [[nodiscard]] ds::Position position() const override {
    return failed ? before_ : epoch_->position();
  }
  [[nodiscard]] Index steps() const override { return epoch_->steps(); }
  [[nodiscard]] Index samples() const override { return epoch_->samples(); }
  [[nodiscard]] Index dropped() const override { return epoch_->dropped(); }
  [[nodiscard]] Index skipped() const override { return epoch_->skipped(); }

  [[nodiscard]] std::pair<Index, Index> totals() const override {
    if constexpr (Pipeline::indexed) return {epoch_->total_steps(), epoch_->total_samples()};
    detail::fail({"a stream has no length; count its samples as you read them"});
  }

 private:
  std::unique_ptr<Steps> epoch_;
  ds::Position before_;
  pid_t process_ = getpid();
};

ds::Rehearsal rehearse(const LastNode& node, const Plan& plan, Index world,
                       const nb::object& identify, Index epoch) {
  return node.with_pipeline<ds::Rehearsal>(plan, [&]<class P>(const P& pipeline) {
    const auto names = [&](const auto& step) {
      const nb::object found = identify(to_python(step));
      if constexpr (has(P::marks, Marks::batched)) {
        std::vector<Value> all;
        for (const nb::handle one : found) all.push_back({nb::borrow(one)});
        return all;
      } else {
        return Value{found};
      }
    };
    return ds::rehearse(pipeline, world, names, epoch);
  });
}

/// For each sample a list of the fields of its origins.
nb::list origins(const LastNode& node, const Plan& plan, const ds::Position& start, Index step) {
  const auto fields = [](const ds::Origin& one) {
    return nb::make_tuple(one.source, text_of(one.file), one.index);
  };
  return node.with_pipeline<nb::list>(plan, [&](const auto& pipeline) -> nb::list {
    if constexpr (requires { pipeline.origins(start, step); })
      return list_of(pipeline.origins(start, step),
                     [&](const auto& all) { return list_of(all, fields); });
    detail::fail({"only an indexed pipeline with Batch knows its samples in advance"});
  });
}

}  // namespace

void bind_epochs(nb::module_& module) {
  using ds::Rehearsal;
  nb::class_<Rehearsal::Rank>{module, "RehearsedRank", "What one rank would get."}
      .def_ro("samples", &Rehearsal::Rank::samples)
      .def_ro("steps", &Rehearsal::Rank::steps)
      .def_ro("duplicates", &Rehearsal::Rank::duplicates)
      .def_ro("strays", &Rehearsal::Rank::strays)
      .def_ro("omissions", &Rehearsal::Rank::omissions);
  nb::class_<Rehearsal>{module, "Rehearsal",
                        "What every rank would get, compared with a lone process."}
      .def_ro("ranks", &Rehearsal::ranks,
              "For each rank, its `samples`, `steps`, `duplicates`, `strays` and `omissions`.")
      .def_ro("omissions", &Rehearsal::omissions, "The samples that no rank would get.")
      .def("exactly_once", &Rehearsal::exactly_once,
           "Whether every sample would come once, and no other.")
      .def("__repr__", &Rehearsal::to_string);
  nb::class_<Epoch>{module, "Epoch"}
      .def("next", &Epoch::next)
      .def("fail", &Epoch::fail)
      .def("position", &Epoch::position)
      .def("steps", &Epoch::steps)
      .def("samples", &Epoch::samples)
      .def("dropped", &Epoch::dropped)
      .def("skipped", &Epoch::skipped)
      .def("totals", &Epoch::totals);
  nb::class_<LastNode>{module, "LastNode"}
      .def(nb::init<nb::object, detail::Description, Traits, bool>())
      .def("rehearse", rehearse)
      .def("origins", origins)
      .def("resume",
           [](const LastNode& node, const Plan& plan, const ds::Position& start) {
             return node.with_pipeline<Epoch*>(
                 plan, [&]<class P>(const P& pipeline) { return new EpochOf<P>{pipeline, start}; });
           })
      .def("position_of", [](const LastNode& node, const Plan& plan, Index epoch, Index step) {
        return node.with_pipeline<ds::Position>(plan, [&](const auto& pipeline) -> ds::Position {
          if constexpr (requires { pipeline.position_of(epoch, step); })
            return pipeline.position_of(epoch, step);
          detail::fail({"only an indexed pipeline with Batch knows its positions in advance"});
        });
      });
}

}  // namespace binding
