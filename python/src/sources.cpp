// Python's sequences and iterables, corpora, and what the package does with opened samples.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/tuple.h>

#include "stage.hpp"

namespace binding {

Samples Samples::erased() const {
  const auto erase_runs = [this]<class S>(const S& samples) {
    if constexpr (detail::OverRuns<S>) return erase(samples);
    return *this;
  };
  return std::visit(erase_runs, value);
}

Samples Samples::objects() const {
  const auto convert_natives = [this]<class S>(const S& samples) {
    if constexpr (!std::same_as<ds::Sample<S>, nb::object>) return convert(samples);
    return *this;
  };
  return std::visit(convert_natives, value);
}

namespace {

/// A Python sequence. `fetch(indices)` gives a list of its samples.
struct PythonSequence {
  std::array<Index, 2> bounds;
  nb::object fetch;

  [[nodiscard]] std::span<const Index> edges() const { return bounds; }
  [[nodiscard]] SampleId id(Index i) const { return static_cast<SampleId>(i); }

  [[nodiscard]] auto reader() const {
    return [this](Index i) -> nb::object { return fetch(nb::make_tuple(i))[0]; };
  }

  void read_each(const auto& indices, const auto& use) const {
    if (indices.size() == 0) return;
    nb::list wanted;
    for (std::size_t k = 0; k < indices.size(); ++k) wanted.append(indices[k]);
    const nb::object samples = fetch(wanted);
    if (nb::len(samples) != indices.size()) {
      detail::fail({"the source gave ", nb::len(samples), " samples for ", indices.size(),
                    " indices; have its __getitems__ return one for each"});
    }
    for (const nb::handle sample : samples) use([&] { return nb::borrow(sample); });
  }
};

/// The outputs of worker processes, in the order that threads would give them. Each iterator gives
/// pairs of a sample and its id, and None where its worker has finished with an input.
Samples merged(const nb::list& iterators) {
  using Message = std::optional<detail::Message<nb::object>>;
  const auto pop = [iterators](std::size_t worker) -> Message {
    const nb::object pair = *Iterable{iterators[worker]}.begin();
    if (!pair.is_valid()) return std::nullopt;
    return pair.is_none() ? Message{std::in_place}
                          : Message{{pair[0], nb::cast<SampleId>(pair[1])}};
  };
  const auto state =
      detail::share<std::pair<detail::RoundRobin, SampleId>>(detail::length(iterators), 0);
  const auto next = [state, pop]() -> std::optional<nb::object> {
    const Message message = state->first.next(pop);
    if (!message) return std::nullopt;
    state->second = message->id;
    return message->value;
  };
  return {ObjectStream{next, [state] { return state->second; }}};
}

/// A stream that calls `end_turn()`, if that is given, before each sample but the first.
template <ds::Stream S>
Samples reporting(S input, const std::optional<nb::object>& end_turn) {
  if (!end_turn) return Samples::convert(std::move(input));
  return Samples::convert(
      detail::ReportingInput{std::move(input), [call = *end_turn] { return call().is_none(); }});
}

/// A scan of a table's samples, which turns several into Python objects at a time.
template <class T>
struct RowScan {
  detail::Scan<AnySequence<T>> scan;
  nb::list ready{};
  std::vector<Index> indices{};
  std::size_t given = 0;
  Index index = 0;

  std::optional<nb::object> next() {
    if (given == indices.size()) {
      std::vector<T> samples;
      indices.clear();
      given = 0;
      for (std::optional<T> sample; samples.size() < 64 && (sample = scan.next());) {
        samples.push_back(std::move(*sample));
        indices.push_back(scan.latest());
      }
      ready = to_python_each(std::move(samples), true);
    }
    if (given == indices.size()) return std::nullopt;
    index = indices[given];
    return ready[given++];
  }

  [[nodiscard]] Index latest() const { return index; }
};

/// An indexed sequence as a stream. With `end_turn`, it is only one worker's part.
Samples scan(const Samples& samples, const OpenContext& opening, bool ranked,
             const std::optional<nb::object>& end_turn) {
  const detail::Plan& plan = opening.context.internal.plan;
  const auto open = [&]<class T>(const AnySequence<T>& sequence) {
    const auto all = detail::share<const AnySequence<T>>(sequence);
    auto range = detail::ShareRange::of(detail::size_of(*all), opening.context, ranked);
    if (end_turn) range = range.for_worker(opening.context.worker, plan.workers);
    using Input = std::conditional_t<OfTable<T>, RowScan<T>, detail::Scan<Objects>>;
    const auto input = detail::share<Input>(Input{detail::Scan<AnySequence<T>>{all, range, plan}});
    Samples stream = reporting(ObjectStream{[input] { return input->next(); },
                                            [input, all] { return all->id(input->latest()); }},
                               end_turn);
    std::get<ObjectStream>(stream.value).origins = [input, all] {
      return all->origins(input->latest());
    };
    return stream;
  };
  const Samples erased = samples.erased();
  if (const auto* rows = std::get_if<AnySequence<ds::TableRecord>>(&erased.value))
    return open(*rows);
  if (const auto* windows = std::get_if<AnySequence<ds::TableWindow>>(&erased.value))
    return open(*windows);
  return open(samples.objects().as<Objects>());
}

/// A sample for an empty batch to take its types from. It passes over those that are skipped.
nb::any example(const Samples& samples) {
  const Objects all = samples.objects().as<Objects>();
  const std::unique_ptr<bool, void (*)(bool*)> probing{&(detail::SkipCounts::is_probing = true),
                                                       [](bool* flag) { *flag = false; }};
  for (Index i = 0; i < std::min<Index>(detail::size_of(all), 1000); ++i) {
    try {
      return nb::borrow<nb::any>(all.reader()(i));
    } catch (const detail::Skipped&) {  // NOLINT(bugprone-empty-catch): the next may do
    }
  }
  detail::fail({"Map skips every sample; leave out skip to see why"});
}

/// The part of a stream that one worker takes.
Samples fork(const Samples& samples, const OpenContext& opening, const nb::object& end_turn) {
  ds::Context as_rank;
  as_rank.internal.plan.shard = {opening.context.worker, opening.context.internal.plan.workers};
  return reporting(ds::RankShard{ds::Shard{}}.open(samples.as<ObjectStream>(), as_rank), end_turn);
}

/// Calls `see(count, sample, id)` for the first few samples and for some of the rest, and
/// `see(count)` at the end.
Samples spot_checked(const Samples& samples, const nb::object& see) {
  const auto& input = samples.as<ObjectStream>();
  const auto next = [input, see, count = detail::share<Index>(0)] {
    auto sample = input.next();
    *count += sample ? 1 : 0;
    if (!sample) see(*count);
    if (sample && (*count <= 32 || *count % 64 == 0)) see(*count, *sample, input.id());
    return sample;
  };
  return {ObjectStream{next, input.id, input.origins}};
}

void bind_samples(nb::module_& module) {
  nb::class_<Samples>{module, "Samples"}
      .def("__len__",
           [](const Samples& all) { return detail::size_of(all.objects().as<Objects>()); })
      .def("read",
           [](const Samples& all, Index i) {
             return nb::borrow<nb::any>(all.objects().as<Objects>().reader()(i));
           })
      .def("next_with_id",
           [](const Samples& all) -> std::optional<std::pair<nb::any, SampleId>> {
             const auto sample = all.as<ObjectStream>().next();
             if (!sample) return std::nullopt;
             return std::pair{nb::borrow<nb::any>(*sample), all.as<ObjectStream>().id()};
           })
      .def("map_with_id",
           [](const Samples& all, const nb::object& function) {
             const auto call = [function](const nb::object& one, auto id) {
               return function(one, id());
             };
             return all.objects().visit<Objects, ObjectStream>(
                 [&](const auto& in) { return Samples::convert(detail::map_samples(in, call)); });
           })
      .def("batch",
           [](const Samples& all, const OpenContext& opening) {
             return all.objects().visit<Objects, ObjectStream>(
                 [&](const auto& in) {  // The plan has the size.
                   return Samples::convert(ds::Batch{1}.open(in, opening.context),
                                           opening.counters);
                 });
           })
      .def("example", example)
      .def("scan", scan)
      .def("fork", fork)
      .def("spot_checked", spot_checked);
}

struct Lines : ds::PassThrough<Lines, detail::Corpus<detail::TextFile>> {
  using PassThrough::PassThrough;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): PassThrough asks for that
  [[nodiscard]] nb::object transform(const std::string& line, Index i) const {
    return line_of(line, [&] { return upstream().place_of(i); });
  }
};

/// Documents whose source caches the row counts of `Pack`.
Samples stored_documents(const auto& source) {
  return {
      Documents{AnySequence{source}, [source](const auto& name, const auto& pass, auto& counts) {
                  source.cache_pass(name, pass, counts);
                }}};
}

void bind_corpora(nb::module_& module) {
  using detail::FileStamp;
  using Path = std::filesystem::path;  // File names need not be UTF-8.
  nb::class_<FileStamp>{module, "FileStamp"}
      .def(nb::init<Path, std::uint64_t>())
      .def_prop_ro("path", [](const FileStamp& file) { return Path{file.path}; })
      .def("require_unchanged", &FileStamp::require_unchanged)
      .def("__reduce__", [](const FileStamp& file) {
        return nb::make_tuple(nb::type<FileStamp>(), nb::make_tuple(Path{file.path}, file.stamp));
      });
  module.def(
      "token_files",
      [](const std::vector<Path>& paths, std::optional<Index> eos, std::optional<Index> token_bytes,
         const std::string& cache) {
        const detail::Corpus<detail::TokenFile> corpus{
            detail::TokenFile::find({paths.begin(), paths.end()}), {eos, token_bytes, cache}};
        return std::tuple{stored_documents(corpus), corpus.describe(), corpus.stamps()};
      },
      Released{});
  module.def(
      "text_files",
      [](const std::vector<Path>& paths, const std::string& cache) {
        const detail::Corpus<detail::TextFile> corpus{
            detail::find_files({paths.begin(), paths.end()}), {cache}};
        return std::tuple{Samples::convert(Lines{corpus}), corpus.describe(), corpus.stamps()};
      },
      Released{});
  module.def("list_column", [](const Traits& before, const std::string& name) {
    const auto open = [](const auto& stage, const Samples& rows, const ds::Context& context) {
      return stored_documents(stage->open(rows.as<detail::Records>(), context));
    };
    return attach(before, detail::TakeColumn{name}, {}, Output::mapped, open);
  });
}

}  // namespace

void bind_sources(nb::module_& module) {
  bind_samples(module);
  bind_corpora(module);
  module.def("merged", merged);
  module.def("sequence", [](Index size, const nb::object& fetch) {
    return Samples::convert(PythonSequence{{0, size}, fetch});
  });
  module.def("iterated", [](const nb::object& iterable) {
    return Samples::convert(detail::StreamedRange<Iterable>{detail::share<Iterable>(iterable), {}});
  });
}

}  // namespace binding
