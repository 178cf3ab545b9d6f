// The package's `FsspecStore` as a filesystem of Arrow's. Its paths are whole URIs.

#include <cstring>

#include <arrow/buffer.h>
#include <arrow/filesystem/filesystem.h>
#include <arrow/io/memory.h>
#include <nanobind/stl/tuple.h>

#include <ddpstream/table/detail/source/remote.hpp>

#include "samples.hpp"

namespace binding {
namespace {

using arrow::Result;
using arrow::Status;
using arrow::fs::FileInfo;
using arrow::fs::FileType;

/// Runs `call` with the GIL, from any thread, and turns an exception into a status.
template <class Call>
auto calling_python(const Call& call) -> decltype(call()) {
  const nb::gil_scoped_acquire held;
  try {
    return call();
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    return Status::IOError(nb::str(error.type().attr("__name__")).c_str(), ": ",
                           nb::str(error.value()).c_str());
  }
}

// NOLINTNEXTLINE(misc-multiple-inheritance)
class InputFile final : public arrow::io::RandomAccessFile {
 public:
  InputFile(SharedObject store, FileInfo info) : store_{std::move(store)}, info_{std::move(info)} {}

  Result<Index> ReadAt(Index offset, Index size, void* out) override {
    size = std::clamp<Index>(info_.size() - offset, 0, size);
    if (size == 0) return 0;
    return calling_python([&]() -> Result<Index> {
      const nb::bytes bytes{store_->attr("read")(info_.path(), offset, size)};
      std::memcpy(out, bytes.data(), std::min(bytes.size(), detail::to_size(size)));
      return std::min(detail::length(bytes), size);
    });
  }

  Result<std::shared_ptr<arrow::Buffer>> ReadAt(Index offset, Index size) override {
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Buffer> buffer, arrow::AllocateBuffer(size));
    ARROW_ASSIGN_OR_RAISE(size, ReadAt(offset, size, buffer->mutable_data()));
    return arrow::SliceBuffer(buffer, 0, size);
  }

  Result<Index> Read(Index size, void* out) override { return ReadAt(advance(size), size, out); }
  Result<std::shared_ptr<arrow::Buffer>> Read(Index size) override {
    return ReadAt(advance(size), size);
  }

  Status Seek(Index position) override {
    position_ = position;
    return Status::OK();
  }

  Result<Index> GetSize() override { return info_.size(); }
  [[nodiscard]] Result<Index> Tell() const override { return position_; }
  Status Close() override { return Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }

 private:
  Index advance(Index size) {
    return std::exchange(position_, std::min(position_ + size, info_.size()));
  }

  SharedObject store_;
  FileInfo info_;
  Index position_ = 0;
};

/// Collects the bytes, and writes them when it is closed.
// NOLINTNEXTLINE(misc-multiple-inheritance)
class OutputFile final : public arrow::io::OutputStream {
 public:
  OutputFile(SharedObject store, std::string path)
      : store_{std::move(store)}, path_{std::move(path)} {}

  Status Write(const void* data, Index size) override {
    bytes_.append(static_cast<const char*>(data), detail::to_size(size));
    return Status::OK();
  }

  Status Close() override {
    return calling_python([this] {
      store_->attr("write")(path_, nb::bytes{bytes_.data(), bytes_.size()});
      return Status::OK();
    });
  }

  Status Abort() override { return Status::OK(); }
  [[nodiscard]] Result<Index> Tell() const override { return detail::length(bytes_); }
  [[nodiscard]] bool closed() const override { return false; }

 private:
  SharedObject store_;
  std::string path_;
  std::string bytes_;
};

class PythonFileSystem final : public arrow::fs::FileSystem {
  using Metadata = std::shared_ptr<const arrow::KeyValueMetadata>;
  using Output = Result<std::shared_ptr<arrow::io::OutputStream>>;
  using Input = Result<std::shared_ptr<arrow::io::RandomAccessFile>>;

 public:
  explicit PythonFileSystem(const nb::object& store) : store_{share_object(store)} {}

  using FileSystem::Equals;
  using FileSystem::GetFileInfo;
  using FileSystem::OpenInputStream;

  [[nodiscard]] std::string type_name() const override { return "fsspec"; }
  [[nodiscard]] bool Equals(const FileSystem& other) const override { return this == &other; }

  Result<FileInfo> GetFileInfo(const std::string& path) override {
    return calling_python([&]() -> Result<FileInfo> {
      const nb::object entry = store_->attr("status")(path);
      return entry.is_none() ? FileInfo{path, FileType::NotFound} : info_of(entry);
    });
  }

  Result<std::vector<FileInfo>> GetFileInfo(const arrow::fs::FileSelector& selector) override {
    return calling_python([&]() -> Result<std::vector<FileInfo>> {
      std::vector<FileInfo> files;
      for (const nb::handle entry : store_->attr("list")(selector.base_dir))
        files.push_back(info_of(entry));
      return files;
    });
  }

  Input OpenInputFile(const FileInfo& info) override {
    return std::make_shared<InputFile>(store_, info);
  }

  Input OpenInputFile(const std::string& path) override {
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, GetFileInfo(path));
    return info.IsFile() ? OpenInputFile(info) : Status::IOError("there is no such file");
  }

  Result<std::shared_ptr<arrow::io::InputStream>> OpenInputStream(
      const std::string& path) override {
    return OpenInputFile(path);
  }

  Output OpenOutputStream(const std::string& path, const Metadata& /*metadata*/) override {
    return std::make_shared<OutputFile>(store_, path);
  }

  Status DeleteFile(const std::string& path) override {
    return calling_python([&] {
      store_->attr("remove")(path);
      return Status::OK();
    });
  }

  // NOLINTBEGIN(*-named-parameter): the library calls none of these
  Output OpenAppendStream(const std::string&, const Metadata&) override { return unused(); }
  Status CreateDir(const std::string&, bool) override { return unused(); }
  Status DeleteDir(const std::string&) override { return unused(); }
  Status DeleteDirContents(const std::string&, bool) override { return unused(); }
  Status DeleteRootDirContents() override { return unused(); }
  Status Move(const std::string&, const std::string&) override { return unused(); }
  Status CopyFile(const std::string&, const std::string&) override { return unused(); }
  // NOLINTEND(*-named-parameter)

 private:
  static Status unused() { return Status::NotImplemented("fsspec"); }

  /// A hash of the file's version stands in for its time. A folder has the size -1.
  static FileInfo info_of(nb::handle entry) {
    const auto [path, size, version] = nb::cast<std::tuple<std::string, Index, std::string>>(entry);
    FileInfo info{path, size < 0 ? FileType::Directory : FileType::File};
    info.set_size(size);
    info.set_mtime(
        arrow::fs::TimePoint{std::chrono::nanoseconds{detail::hash_bytes(version) >> 1U}});
    return info;
  }

  SharedObject store_;
};

}  // namespace

void bind_filesystems(nb::module_& module) {
  module.def("mount", [](const std::string& prefix, const nb::object& store) {
    detail::FileSystems::instance().mount(prefix, std::make_shared<PythonFileSystem>(store));
  });
}

}  // namespace binding
