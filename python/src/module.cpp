// The extension module: its errors, and what a pipeline knows about itself.

#include <cstring>

#include <unistd.h>

#include <ddpstream/io/terminal.hpp>

#include "stage.hpp"

namespace binding {
namespace {

using detail::Marks;
using detail::Plan;
using detail::Rule;

/// Runs Python's signal handlers, and says whether one raised. Only the main thread can, and it may
/// have to wait for the GIL, so it does so a few times a second.
bool signal_handler_raised() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next;
  if (Clock::now() < next) return false;
  next = Clock::now() + std::chrono::milliseconds{100};
  if (gettid() != getpid()) return false;
  const nb::gil_scoped_acquire held;
  return PyErr_CheckSignals() != 0;
}

/// Python also knows the ranks of a process group that no launcher started, and worker processes.
bool shows_progress() {
  if (!detail::terminal_shows_progress()) return false;
  if (gettid() != getpid()) return true;  // Another thread must not wait for the GIL.
  const nb::gil_scoped_acquire held;
  return nb::cast<bool>(nb::module_::import_("ddpstream._ranks").attr("is_first_process")());
}

bool holds_gil() {
#ifdef Py_LIMITED_API
  return PyThreadState_GetDict() != nullptr;
#else
  return PyGILState_Check() != 0;
#endif
}

constexpr detail::InterpreterLock gil{
    .release = []() -> void* { return holds_gil() ? PyEval_SaveThread() : nullptr; },
    .restore = [](void* state) { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); }};

void bind_errors(nb::module_& module) {
  // They are never freed, as the translator may need them until the process ends.
  static const nb::handle error = PyErr_NewExceptionWithDoc(
      (nb::cast<std::string>(module.attr("__name__")) + ".Error").c_str(),
      "What ddpstream raises. The message names the cause and the way out.", PyExc_RuntimeError,
      nullptr);
  module.attr("Error") = error;
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const detail::Interruption&) {
      if (PyErr_Occurred() == nullptr) PyErr_SetNone(PyExc_KeyboardInterrupt);
    } catch (const PythonFailure& failure) {
      PyErr_SetObject(failure.error->type().ptr(), failure.error->ptr());
    } catch (const ds::Error& failure) {
      // It may quote bytes of a file that are not UTF-8.
      const nb::object raised = error(nb::bytes{failure.what()}.attr("decode")("utf-8", "replace"));
      if (const auto* none = dynamic_cast<const detail::NoWindows*>(&failure)) {
        const detail::WindowCounts& counts = none->counts;
        raised.attr("_counts") = nb::make_tuple(counts.short_groups, counts.gaps,
                                                counts.lost_to_gaps, counts.unlabelled);
      }
      PyErr_SetObject(error.ptr(), raised.ptr());
    }
  });
  detail::interpreter_lock = &gil;
  detail::interrupt_hook = signal_handler_raised;
  detail::progress_hook = shows_progress;
  module.def("at_least", [](Index least, const char* what, Index value) {
    return detail::at_least(least, what, value);
  });
}

/// Pickles plain data as its bytes, which go only to other processes of the same program.
template <class T>
nb::class_<T> bind_plain(nb::module_& module, const char* name) {
  static_assert(std::is_trivially_copyable_v<T>);
  return nb::class_<T>{module, name}
      .def("__getstate__", [](const T& value) { return nb::bytes{&value, sizeof value}; })
      .def("__setstate__", [](T& value, const nb::bytes& state) {
        std::memcpy(&value, state.data(), std::min(state.size(), sizeof value));
      });
}

void bind_traits(nb::module_& module) {
  bind_plain<Plan>(module, "Plan")
      .def_prop_ro("rank", [](const Plan& plan) { return plan.shard.rank(); })
      .def_prop_ro("world", [](const Plan& plan) { return plan.shard.world_size(); })
      .def_prop_ro("is_limited", [](const Plan& plan) { return plan.max_steps < Plan::unlimited; })
      .def_ro("contiguous", &Plan::contiguous)
      .def_ro("shuffled", &Plan::shuffled)
      .def_ro("workers", &Plan::workers)
      .def_ro("lanes", &Plan::lanes)
      .def_ro("skips", &Plan::skips)
      .def_ro("drop_last", &Plan::drop_last)
      .def_ro("max_steps", &Plan::max_steps)
      .def("global_batch", &Plan::global_batch)
      .def("queue_capacity", &Plan::queue_capacity)
      .def("steps_in", &Plan::steps_in);

  auto traits = bind_plain<Traits>(module, "Traits");
  traits.def(nb::init<>())
      .def_rw("indexed", &Traits::indexed)
      .def_rw("table", &Traits::table)
      .def_rw("groups", &Traits::groups)
      .def_rw("windows", &Traits::windows)
      .def_rw("columns", &Traits::columns)
      .def_rw("runs", &Traits::runs)
      .def_rw("of_table", &Traits::of_table)
      .def_rw("native", &Traits::native)
      .def_rw("timed", &Traits::timed)
      .def_rw("lengths_vary", &Traits::lengths_vary)
      .def("require_sharded",
           [](const Traits& own) { own.require({Rule::sharded, Rule::skips_need_batches}); })
      .def("require_batches",
           [](const Traits& own, bool tensors) {
             own.require({tensors ? Rule::tensors_of_batches : Rule::arrays_of_batches});
           })
      .def("plan_for", [](Traits own, Index rank, Index world) {
        own.plan.shard = {rank, world};
        return own.plan;
      });
  using enum Marks;
  for (const auto& [name, mark] : {std::pair{"ranked", ranked},
                                   {"replicated", replicated},
                                   {"workers", workers},
                                   {"forked", forked},
                                   {"batched", batched},
                                   {"varies", varies},
                                   {"borrowed", borrowed}}) {
    traits.def_prop_rw(
        name, [one = mark](const Traits& own) { return has(own.marks, one); },
        [one = mark](Traits& own, bool on) {
          own.marks = without(own.marks, one) | mark_if(on, one);
        });
  }
}

/// An epoch's skipped samples. A worker process passes its own on to its rank's.
struct Skips {
  detail::Shared<detail::SkipCounts> counts;
};

void bind_context(nb::module_& module) {
  nb::class_<Skips>{module, "Skips"}
      .def("failures", [](const Skips& own) { return own.counts->failures.load(); })
      .def("limit", [](const Skips& own) { return own.counts->limit.load(); })
      .def("latest", [](const Skips& own) { return nb::bytes{own.counts->latest().c_str()}; })
      .def("within",
           [](const Skips& own, Index first, Index end) { return own.counts->within(first, end); })
      .def("record", [](const Skips& own, Index step,
                        std::vector<Index> places) { own.counts->record(step, std::move(places)); })
      .def("add", [](const Skips& own, Index count, Index limit, const nb::bytes& latest) {
        own.counts->add(count, limit, latest.c_str());
      });
  nb::class_<OpenContext>{module, "OpenContext"}
      .def("__init__",
           [](OpenContext* made, const Plan& plan, Index epoch, Index consumed, Index worker) {
             const auto counters = detail::share<detail::EpochCounters>();
             counters->saved_consumed = consumed;
             new (made) OpenContext{
                 {.epoch = detail::at_least(0, "the epoch", epoch),
                  .worker = worker,
                  .internal = {.plan = plan, .consumed = consumed, .counters = counters.pointer}},
                 counters.owner};
           })
      .def_prop_ro("plan", [](const OpenContext& own) { return own.context.internal.plan; })
      .def_prop_ro("epoch", [](const OpenContext& own) { return own.context.epoch; })
      .def_prop_ro("consumed", [](const OpenContext& own) { return own.context.internal.consumed; })
      // For a process that only counts the steps, and so starts no read-ahead.
      .def("without_reading",
           [](OpenContext own) {
             own.context.internal.will_be_read = false;
             return own;
           })
      .def_prop_ro("progress",
                   [](const OpenContext& own) { return own.context.internal.counters->progress; })
      .def("ahead_of_scan",
           [](OpenContext own) {
             own.context.internal.scan_part = nullptr;
             return own;
           })
      .def("for_sources",
           [](const OpenContext& own) {
             const auto inner = detail::share<const detail::SourceContext>(own.context);
             return OpenContext{inner->context, inner.owner};
           })
      .def_prop_ro(
          "skips",
          [](const OpenContext& own) { return Skips{own.context.internal.counters->skips}; })
      // The start, stop and step of the indices that this rank has left, where there is no Batch.
      .def("share_of", [](const OpenContext& own, Index size) {
        const auto [share, next, end, stride] = detail::ShareRange::of(size, own.context, true);
        return nb::make_tuple(share.index_of(share.count_before(own.context.internal.consumed)),
                              share.index_of(end), share.stride());
      });
}

void bind_helpers(nb::module_& module) {
  nb::class_<ds::Random>{module, "Random", "The generator that RandomMap gives to each sample."}
      .def("__call__", &ds::Random::operator(), "64 random bits, such as a seed for NumPy.")
      .def("uniform", &ds::Random::uniform, "A number in [0, 1).")
      .def("below", &ds::Random::below, nb::arg("bound"), "An integer in [0, bound).");

  module.attr("AUDITED_BATCHES") = detail::audited_batches;
  module.def("fed_alike", [](std::vector<std::int64_t> one, std::vector<std::int64_t> other) {
    one.resize(2 * detail::audited_batches);
    other.resize(one.size());
    return detail::fed_alike(one.data(), other.data());
  });
  module.def("detect_launch", [] {
    const ds::Shard shard = ds::detect_launch().shard;
    return std::pair{shard.rank(), shard.world_size()};
  });
}

}  // namespace
}  // namespace binding

NB_MODULE(_native, module) {
  using namespace binding;
  nb::set_leak_warnings(false);  // A forked child keeps its parent's tables, on purpose.
  for (const auto bind :
       {bind_errors, bind_traits, bind_context, bind_helpers, bind_identity, bind_sources,
        bind_stages, bind_groups, bind_listing, bind_tables, bind_frames, bind_filesystems,
        bind_shards, bind_materialize, bind_mix, bind_uneven, bind_batches, bind_epochs})
    bind(module);
}
