#pragma once

#include <memory>
#include <string>

#include <caffe2/serialize/in_memory_adapter.h>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/tensor/detail/archive.hpp"
#include "ddpstream/tensor/detail/unpickler.hpp"
#include "ddpstream/tensor/saved.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream::detail {

DDPSTREAM_INLINE c10::IValue read_saved(const std::string& bytes) {
  try {
    caffe2::serialize::PyTorchStreamReader zip{
        std::make_shared<caffe2::serialize::MemoryReadAdapter>(bytes.data(), length(bytes))};
    return Unpickler{zip}.read();
  } catch (const UnknownObject& unknown) {
    // LibTorch knows some rare kinds of tensor, such as sparse ones and those on a GPU.
    try {
      return from_archive(bytes);
    } catch (const c10::Error&) {
      fail({"it holds ", unknown.what(), "; save tensors, numbers and strings"});
    }
  }
}

}  // namespace ddpstream::detail
