#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ATen/ATen.h>
#include <caffe2/serialize/inline_container.h>

#include "ddpstream/core/error.hpp"

namespace ddpstream::detail {

/// Thrown for a pickled object that `Unpickler` does not support. The message names the object.
struct UnknownObject : Error {
  using Error::Error;
};

inline std::uint64_t little_endian(std::string_view bytes) {
  if (bytes.size() > 8) fail({"an integer does not fit in 64 bits"});
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    bits |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  }
  return bits;
}

inline std::int64_t signed_number(std::string_view bytes) {
  const std::uint64_t bits = little_endian(bytes);
  const std::size_t spare = (64 - (8 * bytes.size())) % 64;
  return static_cast<std::int64_t>(bits << spare) >> spare;
}

/// Rebuilds the objects that `torch.save` pickles as calls: dense CPU tensors and NumPy scalars. A
/// class or function is represented by its name, and a NumPy dtype by a code such as `f4`.
class SavedObjects {
  using Values = std::vector<c10::IValue>;

 public:
  explicit SavedObjects(caffe2::serialize::PyTorchStreamReader& zip) : zip_{&zip} {}

  static std::string global(std::string_view module, std::string_view name) {
    return join({module == "numpy.core.multiarray" ? "numpy._core.multiarray" : module, ".", name});
  }

  /// Loads the persistent id ("storage", class, key, device, size). Each storage is read once.
  c10::IValue storage(const Values& id) {
    if (id.at(3).toStringRef() != "cpu") throw UnknownObject{"a tensor on " + id[3].toStringRef()};
    const auto [entry, is_new] = storages_.try_emplace(id.at(2).toStringRef());
    if (is_new) {
      auto [data, bytes] = zip_->getRecord("data/" + entry->first);
      entry->second = c10::Storage{c10::Storage::use_byte_size_t{}, bytes, std::move(data)};
    }
    return c10::ivalue::Tuple::create(entry->second, id[1]);
  }

  static c10::IValue call(const std::string& function, const Values& arguments) {
    if (function == "torch._utils._rebuild_tensor_v2" && arguments.size() == 6) {
      return tensor(arguments, arguments[0].toTupleRef().elements().at(1));
    }
    if (function == "torch._utils._rebuild_tensor_v3" && arguments.size() == 7) {
      return tensor(arguments, arguments[6]);
    }
    if (function == "torch._utils._rebuild_parameter") {
      return arguments.at(0).toTensor().set_requires_grad(arguments.at(1).toBool());
    }
    if (function == "collections.OrderedDict" && arguments.empty()) {
      return c10::impl::GenericDict{c10::AnyType::get(), c10::AnyType::get()};
    }
    if (function == "numpy.dtype") return arguments.at(0);
    if (function == "_codecs.encode") return latin1(arguments.at(0).toStringRef());
    if (function == "numpy._core.multiarray.scalar") {
      return scalar(arguments.at(0).toStringRef(), arguments.at(1).toStringRef());
    }
    throw UnknownObject{function};
  }

  /// The only state accepted is a NumPy dtype's, whose second item is its byte order.
  static void require_plain_state(const c10::IValue& object, const c10::IValue& state) {
    if (object.isString() && state.toTupleRef().elements().at(1) != ">") return;
    throw UnknownObject{"an object with a state"};
  }

 private:
  /// From (storage, offset, shape, strides, whether it needs a gradient).
  static at::Tensor tensor(const Values& arguments, const c10::IValue& type_name) {
    static const std::map<std::string, at::ScalarType> types{
        {"torch.BoolStorage", at::kBool},   {"torch.ByteStorage", at::kByte},
        {"torch.CharStorage", at::kChar},   {"torch.ShortStorage", at::kShort},
        {"torch.IntStorage", at::kInt},     {"torch.LongStorage", at::kLong},
        {"torch.HalfStorage", at::kHalf},   {"torch.BFloat16Storage", at::kBFloat16},
        {"torch.FloatStorage", at::kFloat}, {"torch.DoubleStorage", at::kDouble},
        {"torch.uint16", at::kUInt16},      {"torch.uint32", at::kUInt32},
        {"torch.uint64", at::kUInt64}};
    const auto type = types.find(type_name.toStringRef());
    if (type == types.end()) throw UnknownObject{type_name.toStringRef()};
    const auto numbers = [](const c10::IValue& tuple) {
      std::vector<std::int64_t> all;
      for (const c10::IValue& number : tuple.toTupleRef().elements()) all.push_back(number.toInt());
      return all;
    };
    // Unlike set_, as_strided rejects a view that exceeds its storage. The clone lets a transform
    // modify one sample without changing others that overlap it.
    return at::empty({0}, type->second)
        .set_(arguments[0].toTupleRef().elements().at(0).toStorage())
        .as_strided(numbers(arguments[2]), numbers(arguments[3]), arguments[1].toInt())
        .clone()
        .set_requires_grad(arguments[4].toBool());
  }

  /// Protocol 2 stores bytes as Latin-1 text, encoded in UTF-8.
  static std::string latin1(std::string_view text) {
    std::string bytes;
    for (std::size_t i = 0; i < text.size(); ++i) {
      const char first = text[i];
      const bool is_long = (first & 0x80) != 0;
      bytes += is_long ? static_cast<char>(((first & 3) << 6) | (text.at(++i) & 0x3f)) : first;
    }
    return bytes;
  }

  static c10::IValue scalar(const std::string& type, std::string_view bytes) {
    const auto bits = [&] { return little_endian(bytes); };
    if (type == "b1") return bits() != 0;
    if (type == "f8") return std::bit_cast<double>(bits());
    if (type == "f4") return double{std::bit_cast<float>(static_cast<std::uint32_t>(bits()))};
    if (type == "f2")
      return static_cast<double>(std::bit_cast<at::Half>(static_cast<std::uint16_t>(bits())));
    if (type.starts_with('i')) return signed_number(bytes);
    if (!type.starts_with('u')) throw UnknownObject{"a NumPy scalar of type " + type};
    if (!std::in_range<std::int64_t>(bits())) fail({"an integer does not fit in 64 bits"});
    return static_cast<std::int64_t>(bits());
  }

  caffe2::serialize::PyTorchStreamReader* zip_;
  std::map<std::string, c10::Storage> storages_;
};

}  // namespace ddpstream::detail
