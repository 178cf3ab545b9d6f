#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <ATen/core/ivalue.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/export.h>
#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/csrc/jit/serialization/pickler.h>

#include "ddpstream/core/error.hpp"

// The zip of pickles and tensors that Python's torch.save writes and torch.load reads.
namespace ddpstream::detail {

inline c10::IValue from_archive(std::string_view bytes) {
  return torch::jit::pickle_load(std::vector<char>{bytes.begin(), bytes.end()});
}

/// Unlike `torch::pickle_save` it writes no type tags, which `weights_only=True` would refuse.
/// So `value` must be made of tensors, numbers, strings, tuples and dicts, and not of lists.
inline std::string to_archive(const c10::IValue& value) {
  std::string pickle;
  torch::jit::Pickler pickler{
      [&](const char* data, std::size_t size) { pickle.append(data, size); },
      nullptr,
      nullptr,
      nullptr,
      nullptr,
      /*tag_aggregates=*/false};
  pickler.protocol();
  pickler.pushIValue(value);
  pickler.stop();

  std::string bytes;
  caffe2::serialize::PyTorchStreamWriter zip{[&](const void* data, std::size_t size) {
    bytes.append(static_cast<const char*>(data), size);
    return size;
  }};
  torch::jit::writeArchiveAndTensors("data", pickle.data(), pickle.size(), pickler.tensorData(),
                                     zip);
  zip.writeEndOfFile();
  return bytes;
}

}  // namespace ddpstream::detail
