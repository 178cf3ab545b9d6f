// Sources that are read in place. A `ShardReader` loads their blocks in the rank's own process. A
// pipeline reaches it through the package's `ShardAccess`, which forwards from worker processes.

#include <cstring>
#include <thread>

#include <unistd.h>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/tuple.h>

#include "arrow_values.hpp"
#include "stage.hpp"

namespace binding {
namespace {

using detail::ShardLayout;
using Indices = std::vector<Index>;
using Paths = std::vector<std::filesystem::path>;  // File names need not be UTF-8.

std::vector<std::string> names_of(const Paths& paths) { return {paths.begin(), paths.end()}; }

struct ShardReader {
  detail::Shared<const detail::BlockStore> store;
  const ShardLayout* layout;
  detail::Description description;
  std::function<nb::list(const Indices&)> read;

  /// `make_converter()` gives a function of a block, a place in that and the sample's index.
  template <class Block>
  static ShardReader of(const detail::Shared<const detail::ShardStore<Block>>& store,
                        auto make_converter) {
    const auto read = [store, make_converter](const Indices& indices) {
      const auto found = [&] {
        const nb::gil_scoped_release released;
        return store->locate(indices);
      }();
      auto convert = make_converter();
      nb::list samples;
      for (std::size_t k = 0; const auto [block, offset] : found.places)
        samples.append(convert(*found.blocks[block], detail::to_size(offset), indices[k++]));
      return samples;
    };
    return {{store.pointer, store.owner}, &store->layout(), store->describe(), read};
  }
};

/// While it is open, threads load a reader's blocks ahead.
class ShardPass {  // NOLINT(*-special-member-functions): Python holds it in place
 public:
  ShardPass(const ShardReader& reader, Index held)
      : owners_{std::make_unique<Owners>(reader.store.owner, reader.store->begin_pass(held))} {}

  void close() { owners_.reset(); }

  /// A forked child has none of the threads, and the garbage collector may run in one of them.
  ~ShardPass() {
    if (getpid() != process_)
      static_cast<void>(owners_.release());  // NOLINT(*-unused-return-value)
    if (owners_ && gettid() != process_) std::thread{[last = std::move(owners_)] {}}.detach();
  }

 private:
  using Owners = std::pair<detail::Owner, detail::Owner>;  // The pass ends first.

  std::unique_ptr<Owners> owners_;
  pid_t process_ = getpid();
};

/// A `ShardAccess` as a sequence. Hints travel with the next read.
class AccessedShards final : public detail::BlockStore {
 public:
  AccessedShards(nb::object layout, nb::object access)
      : layout_{&nb::cast<const ShardLayout&>(layout)},
        kept_{std::move(layout)},
        access_{std::move(access)} {}

  [[nodiscard]] std::span<const Index> edges() const { return layout_->edges(); }
  [[nodiscard]] SampleId id(Index i) const { return static_cast<SampleId>(i); }
  [[nodiscard]] const BlockStore* block_store() const { return this; }
  [[nodiscard]] detail::BlockRef block_of(Index i) const { return layout_->block_of(i); }
  [[nodiscard]] std::vector<ds::Origin> origins(Index i) const { return {layout_->origin(i)}; }

  [[nodiscard]] auto reader() const {
    return [this](Index i) -> nb::object { return read({i})[0]; };
  }

  void read_each(const auto& indices, const auto& use) const {
    Indices wanted(indices.size());
    for (std::size_t k = 0; k < wanted.size(); ++k) wanted[k] = indices[k];
    for (const nb::handle sample : read(wanted)) use([&] { return nb::borrow(sample); });
  }

  void prefetch(Index block) const override { coming_.push_back(block); }
  [[nodiscard]] Index lanes_for(Index lanes) const override { return layout_->lanes_for(lanes); }

  void require_budget(Index held) const override { access_.attr("require_budget")(held); }

  [[nodiscard]] detail::Owner begin_pass(Index held) const override {
    return detail::share<nb::object>(access_.attr("begin_pass")(held)).owner;
  }

 private:
  [[nodiscard]] nb::object read(const Indices& indices) const {
    return access_.attr("read")(indices, std::exchange(coming_, {}));
  }

  const ShardLayout* layout_;
  nb::object kept_;
  nb::object access_;
  mutable Indices coming_;
};

ShardReader open_tar(const Paths& paths, const ds::ShardOptions& options) {
  const auto store =
      detail::open_byte_shards<detail::TarBlock<>>(detail::find_files(names_of(paths)), options);
  return ShardReader::of(store, [] {
    const auto text = [](const std::string& name) {
      return nb::steal(PyUnicode_DecodeUTF8(name.data(), detail::length(name), "surrogateescape"));
    };
    return [text, row = package_attr("Row"), key = nb::str("__key__"), url = nb::str("__url__")](
               const detail::TarBlock<>& block, std::size_t i, Index /*index*/) {
      nb::object sample = row();
      sample[key] = text(block.key(i));
      sample[url] = text(block.url());
      for (const auto& [extension, data] : block.members(i))
        sample[text(extension)] = nb::bytes{data.data(), data.size()};
      return sample;
    };
  });
}

ShardReader open_lines(const Paths& paths, const ds::ShardOptions& options) {
  const auto store =
      detail::open_byte_shards<detail::LineBlock>(detail::find_files(names_of(paths)), options);
  return ShardReader::of(store, [layout = &store->layout()] {
    return [layout](const detail::LineBlock& block, std::size_t i, Index index) {
      return line_of(block.line(i), [&] { return layout->origin(index).to_string(); });
    };
  });
}

ShardReader open_parquet(const detail::TableSpec& spec,
                         const std::vector<detail::RowFilter>& sides) {
  return ShardReader::of(detail::open_parquet_rows(spec, sides), [] {
    return [values = ArrowValues{}](const detail::ParquetBlock& block, std::size_t i,
                                    Index /*index*/) mutable {
      const auto [batch, row] = block.find(static_cast<Index>(i));
      return values.row(*block.batches[batch], row);
    };
  });
}

ShardReader open_materialized(const detail::MaterializeSettings& settings) {
  return ShardReader::of(detail::open_materialized(settings), [] {
    return [values = ArrowValues{}](const detail::ParquetBlock& block, std::size_t i,
                                    Index /*index*/) mutable {
      const detail::StoredValue sample = detail::sample_in(block[i]);
      return values.value(*sample.array, sample.i);
    };
  });
}

/// What a user's function has loaded.
struct PythonBlock {
  SharedObject samples;
  std::size_t count;

  static PythonBlock load(const nb::object& function, std::size_t shard) {
    const nb::gil_scoped_acquire held;
    try {
      const nb::object samples = function(shard);
      return {share_object(samples), nb::len(samples)};
    } catch (const nb::python_error& error) {
      throw PythonFailure{error};
    }
  }

  [[nodiscard]] std::size_t size() const { return count; }
};

ShardReader open_any(const Paths& names, const nb::object& load, const Indices& sizes,
                     const ds::ShardOptions& options) {
  const auto block_of = [function = share_object(load)](std::size_t shard) {
    return PythonBlock::load(*function, shard);
  };
  const nb::gil_scoped_release released;
  const auto store = detail::whole_shards<PythonBlock>(names_of(names), block_of,
                                                       {sizes, options.memory, options.threads});
  return ShardReader::of(store, [] {
    // A block may serve several epochs, so a function that changes its sample gets a copy.
    return [copied = package_attr("copied")](const PythonBlock& block, std::size_t i,
                                             Index /*index*/) {
      return copied((*block.samples)[nb::int_(i)]);
    };
  });
}

void bind_layout(nb::module_& module) {
  using Block = ShardLayout::Block;
  using Bits = std::vector<std::uint64_t>;
  nb::class_<ShardLayout>{module, "ShardLayout"}
      .def("__getstate__",
           [](const ShardLayout& all) {
             return nb::make_tuple(
                 nb::bytes{all.blocks().data(), all.blocks().size() * sizeof(Block)},
                 Paths{all.names().begin(), all.names().end()},
                 all.kept ? all.kept->bits() : Bits{}, all.shard_starts);
           })
      .def("__setstate__",
           [](ShardLayout& all, const std::tuple<nb::bytes, Paths, Bits, Indices>& state) {
             const auto& [bytes, names, kept, shard_starts] = state;
             std::vector<Block> blocks(bytes.size() / sizeof(Block));
             if (!blocks.empty())
               std::memcpy(blocks.data(), bytes.data(), blocks.size() * sizeof(Block));
             new (&all) ShardLayout{std::move(blocks), names_of(names)};
             if (!kept.empty()) all.kept = detail::share<const detail::Selection>(kept);
             all.shard_starts = shard_starts;
           });
}

}  // namespace

void bind_shards(nb::module_& module) {
  bind_layout(module);
  nb::class_<ds::ShardOptions>{module, "ShardOptions"}.def(
      "__init__", [](ds::ShardOptions* made, const std::string& cache, const std::string& prepared,
                     const std::string& memory, Index threads) {
        new (made) ds::ShardOptions{cache, prepared, ds::Bytes::parse(memory),
                                    detail::at_least(0, "the number of threads", threads)};
      });
  nb::class_<ShardReader>{module, "ShardReader"}
      .def_ro("description", &ShardReader::description, nb::rv_policy::copy)
      .def_ro("layout", &ShardReader::layout)
      .def("require_budget",
           [](const ShardReader& own, Index held) { own.store->require_budget(held); })
      .def("read", [](const ShardReader& own, const Indices& indices, const Indices& coming) {
        for (const Index block : coming) own.store->prefetch(block);
        return own.read(indices);
      });
  nb::class_<ShardPass>{module, "ShardPass"}
      .def(nb::init<const ShardReader&, Index>())
      .def("close", &ShardPass::close);
  module
      .def("accessed_shards",
           [](const nb::object& layout, const nb::object& access) {
             return Samples::convert(AccessedShards{layout, access});
           })
      .def("open_tar", open_tar, Released{})
      .def("open_lines", open_lines, Released{})
      .def(
          "can_be_mapped",
          [](const Paths& paths) {
            const std::vector<std::string> places = names_of(paths);
            return std::ranges::none_of(places, detail::is_uri) &&
                   detail::can_be_mapped(detail::find_files(places));
          },
          Released{})
      .def("open_parquet", open_parquet, Released{})
      .def("open_materialized", open_materialized, Released{})
      .def("open_shards", open_any)
      .def(
          "cached_sizes",
          [](const Paths& paths, const nb::object& load, const std::string& version,
             const ds::ShardOptions& options) {
            return detail::cached_sizes(names_of(paths), version, options, [&](std::size_t i) {
              return detail::length(PythonBlock::load(load, i));
            });
          },
          Released{})
      .def("find_files", [](const Paths& places) {
        return list_of(detail::find_files(names_of(places)),
                       [](const auto& file) { return text_of(file.path); });
      });
}

}  // namespace binding
