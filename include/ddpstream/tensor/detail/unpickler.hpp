#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <ATen/ATen.h>
#include <caffe2/serialize/inline_container.h>

#include "ddpstream/tensor/detail/saved_objects.hpp"

namespace ddpstream::detail {

/// Reads the pickle in an archive of `torch.save`, as far as samples need: protocol 2 with numbers,
/// strings, lists, tuples, dicts and `SavedObjects`. It runs no code.
///
/// LibTorch's unpickler rereads a storage for each of its views, and supports neither integers of 5
/// to 7 bytes nor NumPy scalars.
class Unpickler {
 public:
  explicit Unpickler(caffe2::serialize::PyTorchStreamReader& zip) : objects_{zip} {
    const auto [data, size] = zip.getRecord("data.pkl");
    pickle_.assign(static_cast<const char*>(data.get()), size);
  }

  c10::IValue read() {
    for (char code = take(1)[0]; code != '.'; code = take(1)[0]) {
      if (const auto value = plain_value(code)) {
        stack_.push_back(*value);
      } else {
        operate(code);
      }
    }
    return pop(1)[0];
  }

 private:
  using Values = std::vector<c10::IValue>;

  /// Handles the opcodes that only push a value. Returns nullopt for any other.
  std::optional<c10::IValue> plain_value(char code) {
    switch (code) {
      case 'N':
        return c10::IValue{};
      case '\x88':
        return true;
      case '\x89':
        return false;
      case 'K':
        return number(1);
      case 'M':
        return number(2);
      case 'J':
        return signed_number(take(4));
      case '\x8a':
        return signed_number(take(number(1)));
      case 'G': {
        const std::string_view bytes = take(8);
        return std::bit_cast<double>(little_endian(std::string{bytes.rbegin(), bytes.rend()}));
      }
      case 'X':
        return std::string{take(number(4))};
      case ']':
        return c10::impl::GenericList{c10::AnyType::get()};
      case '}':
        return c10::impl::GenericDict{c10::AnyType::get(), c10::AnyType::get()};
      case 'h':
        return remembered(number(1));
      case 'j':
        return remembered(number(4));
      case 'c': {
        const std::string module{line()};
        return SavedObjects::global(module, line());
      }
      default:
        return std::nullopt;
    }
  }

  void operate(char code) {
    switch (code) {
      case '\x80':
        take(1);
        return;  // The protocol's number
      case 'q':
        memo_[number(1)] = top();
        return;
      case 'r':
        memo_[number(4)] = top();
        return;
      case '(':
        return marks_.push_back(stack_.size());
      case ')':
        return push_tuple({});
      case '\x85':
        return push_tuple(pop(1));
      case '\x86':
        return push_tuple(pop(2));
      case '\x87':
        return push_tuple(pop(3));
      case 't':
        return push_tuple(pop_to_mark());
      case 'a':
        return append(pop(1));
      case 'e':
        return append(pop_to_mark());
      case 's':
        return set_items(pop(2));
      case 'u':
        return set_items(pop_to_mark());
      case 'Q':
        return stack_.push_back(objects_.storage(pop(1)[0].toTupleRef().elements().vec()));
      case 'R': {
        const Values call = pop(2);
        return stack_.push_back(
            SavedObjects::call(call[0].toStringRef(), call[1].toTupleRef().elements().vec()));
      }
      case 'b': {
        const c10::IValue state = pop(1)[0];
        return SavedObjects::require_plain_state(top(), state);
      }
      default:
        throw UnknownObject{join({"the pickle code ", code & 0xff})};
    }
  }

  std::string_view take(Index size) {
    if (to_size(size) > pickle_.size() - at_) fail({"its pickle is cut short"});
    return std::string_view{pickle_}.substr(std::exchange(at_, at_ + to_size(size)), to_size(size));
  }

  std::string_view line() {
    const std::size_t end = std::min(pickle_.find('\n', at_), pickle_.size());
    const std::string_view text = take(static_cast<Index>(end - at_));
    take(1);
    return text;
  }

  Index number(Index size) { return static_cast<Index>(little_endian(take(size))); }

  [[nodiscard]] const c10::IValue& remembered(Index place) const {
    const auto entry = memo_.find(place);
    if (entry == memo_.end()) fail_damaged();
    return entry->second;
  }

  [[nodiscard]] const c10::IValue& top() const {
    if (stack_.empty()) fail_damaged();
    return stack_.back();
  }

  Values pop(std::size_t count) {
    if (count > stack_.size()) fail_damaged();
    Values values(stack_.end() - static_cast<Index>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }

  Values pop_to_mark() {
    if (marks_.empty()) fail_damaged();
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void push_tuple(Values parts) {
    stack_.emplace_back(c10::ivalue::Tuple::create(std::move(parts)));
  }

  void append(const Values& items) const {
    for (const c10::IValue& item : items) top().toList().push_back(item);
  }

  void set_items(const Values& pairs) const {
    for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
      top().toGenericDict().insert_or_assign(pairs[i], pairs[i + 1]);
    }
  }

  [[noreturn]] static void fail_damaged() { fail({"its pickle is damaged"}); }

  SavedObjects objects_;
  std::string pickle_;
  std::size_t at_ = 0;
  Values stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<Index, c10::IValue> memo_;
};

}  // namespace ddpstream::detail
