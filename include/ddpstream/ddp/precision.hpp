#pragma once

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace ddpstream {

/// The precision of the forward pass. The weights and the optimizer keep their own dtype.
enum class Precision : unsigned char { fp32, bf16, fp16 };

/// While it lives, this thread's operators on one kind of device run in 16 bits where that is safe,
/// as under Python's `torch.autocast`. Wrap the forward pass and the loss in it, not the backward.
class Autocast {
 public:
  Autocast(at::Device device, Precision precision)
      : type_{device.type()},
        was_enabled_{at::autocast::is_autocast_enabled(type_)},
        previous_{at::autocast::get_autocast_dtype(type_)},
        pauses_onednn_{device.is_cpu() && at::globalContext().userEnabledMkldnn() &&
                       !onednn_has(precision)} {
    if (pauses_onednn_) at::globalContext().setUserEnabledMkldnn(false);
    at::autocast::set_autocast_enabled(type_, precision != Precision::fp32);
    at::autocast::set_autocast_dtype(type_,
                                     precision == Precision::fp16 ? at::kHalf : at::kBFloat16);
    at::autocast::increment_nesting();
  }

  Autocast(const Autocast&) = delete;
  Autocast(Autocast&&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  Autocast& operator=(Autocast&&) = delete;

  ~Autocast() {
    // The cache has 16-bit copies of the weights, which the next update makes stale.
    if (at::autocast::decrement_nesting() == 0) at::autocast::clear_cache();
    at::autocast::set_autocast_enabled(type_, was_enabled_);
    at::autocast::set_autocast_dtype(type_, previous_);
    if (pauses_onednn_) at::globalContext().setUserEnabledMkldnn(true);
  }

 private:
  /// LibTorch dispatches an LSTM to oneDNN before the cast, and fails if the CPU lacks the type.
  static bool onednn_has(Precision precision) {
    static const bool has_bf16 = [] {
      const auto ask =
          c10::Dispatcher::singleton().findSchema({"mkldnn::_is_mkldnn_bf16_supported", ""});
      return ask && ask->typed<bool()>().call();
    }();
    return precision == Precision::fp32 || (precision == Precision::bf16 && has_bf16);
  }

  at::DeviceType type_;
  bool was_enabled_;
  at::ScalarType previous_;
  bool pauses_onednn_;
};

/// The loss scale that keeps small fp16 gradients from underflowing. It halves on overflow, and
/// doubles after 2,000 steps without one.
struct LossScale {
  /// The loss is also weighted by the batch size, so this starts lower than PyTorch's 65,536.
  double value = 256;
  std::int64_t good_steps = 0;

  void update(bool overflowed) {
    good_steps = overflowed ? 0 : good_steps + 1;
    if (overflowed) value /= 2;
    if (good_steps < 2000) return;
    value *= 2;
    good_steps = 0;
  }
};

}  // namespace ddpstream
