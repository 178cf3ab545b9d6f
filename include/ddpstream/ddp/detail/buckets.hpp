#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/variable.h>

#include "ddpstream/ddp/world.hpp"

namespace ddpstream::detail {

/// While this object lives, calls `ready()` whenever a backward pass accumulates a parameter's
/// gradient. For a GPU the call is on autograd's thread, with the gradient's stream current.
class GradientHook {  // NOLINT(*-special-member-functions): it can only be moved into place
  using Tensors = torch::autograd::variable_list;

  struct Call final : torch::autograd::FunctionPostHook {
    explicit Call(std::function<void()> function) : ready{std::move(function)} {}
    Tensors operator()(const Tensors& outputs, const Tensors& /*inputs*/) override {
      ready();
      return outputs;
    }
    std::function<void()> ready;
  };

 public:
  GradientHook(const at::Tensor& parameter, std::function<void()> ready)
      : node_{torch::autograd::impl::grad_accumulator(parameter)},
        key_{node_->add_post_hook(std::make_unique<Call>(std::move(ready)))} {}
  GradientHook(GradientHook&&) noexcept = default;
  ~GradientHook() {
    if (node_) node_->del_post_hook(key_);
  }

 private:
  decltype(torch::autograd::impl::grad_accumulator(at::Tensor{})) node_;
  std::uintptr_t key_;
};

/// All gradients in one flat tensor, which is all-reduced in slices called buckets.
///
/// Parameters are in reverse order, roughly that of a backward pass. Every rank sends every bucket
/// in that order, whatever it has computed. The last bucket also carries the caller's counters.
class Buckets {
 public:
  Buckets(const World& world, std::span<const at::Tensor> parameters, at::TensorOptions type,
          Index bucket_bytes, Index counters)
      : world_{&world}, parameters_{parameters.rbegin(), parameters.rend()} {
    const auto most = bucket_bytes / static_cast<Index>(type.dtype().itemsize());
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (i == 0 || offsets_.back() - offsets_[firsts_.back()] >= most) firsts_.push_back(i);
      offsets_.push_back(offsets_.back() + parameters_[i].numel());
    }
    firsts_.push_back(parameters_.size());
    flat_ = at::empty({offsets_.back() + counters}, type);
  }

  /// Whether the buckets fit these parameters, with their current sizes, dtype and device.
  [[nodiscard]] bool matches(std::span<const at::Tensor> parameters, at::TensorOptions type) const {
    bool same = parameters.size() == parameters_.size() && type.dtype() == flat_.dtype() &&
                type.device() == flat_.device();
    for (std::size_t i = 0; same && i < parameters.size(); ++i) {
      same = parameters.rbegin()[static_cast<Index>(i)].is_same(parameters_[i]) &&
             parameters_[i].numel() == offsets_[i + 1] - offsets_[i];
    }
    return same;
  }

  /// Calls `backward()`, and sends each bucket but the last as soon as it and all earlier ones are
  /// ready. An unused parameter therefore delays the remaining buckets until `finish`.
  void send_during(const auto& backward) {
    const std::size_t early = world_->size() > 1 ? firsts_[count() - 1] : 0;
    std::vector<bool> ready(early + 1, false);
    std::size_t filled = 0;
    std::mutex mutex;
    std::vector<GradientHook> hooks;
    hooks.reserve(early);
    for (std::size_t i = 0; i < early; ++i) {
      hooks.emplace_back(parameters_[i], [&, i] {
        const std::scoped_lock lock{mutex};
        if (i < firsts_[sent_.size()]) {
          fail({"a gradient has changed after it was sent, as in a nested backward pass; make the ",
                "buckets larger than the model"});
        }
        for (ready[i] = true; ready[filled];) ++filled;
        while (firsts_[sent_.size() + 1] <= filled) send_next({});
      });
    }
    backward();
  }

  /// Sends the remaining buckets, and returns the summed gradients and counters. On a GPU the
  /// current stream waits for them, and the host does not.
  std::pair<at::Tensor, at::Tensor> finish(const at::Tensor& counters) {
    while (sent_.size() < count()) send_next(sent_.size() + 1 == count() ? counters : at::Tensor{});
    for (const World::Pending& bucket : std::exchange(sent_, {})) bucket.wait();
    return {flat_.slice(0, 0, offsets_.back()), flat_.slice(0, offsets_.back())};
  }

  /// The summed gradient of a parameter, by its index in the constructor's list.
  [[nodiscard]] at::Tensor gradient(std::size_t parameter) const {
    const std::size_t i = parameters_.size() - 1 - parameter;
    return flat_.slice(0, offsets_[i], offsets_[i + 1]).view(parameters_[i].sizes());
  }

 private:
  [[nodiscard]] std::size_t count() const { return firsts_.size() - 1; }

  void send_next(const at::Tensor& counters) {
    const at::NoGradGuard no_grad;
    const std::size_t first = firsts_[sent_.size()];
    const std::size_t end = firsts_[sent_.size() + 1];
    std::vector<at::Tensor> pieces;
    for (const at::Tensor& parameter : std::span{parameters_}.subspan(first, end - first)) {
      const at::Tensor& gradient = parameter.grad();
      pieces.push_back(gradient.defined() ? gradient.to_dense().reshape({-1}).to(flat_.options())
                                          : at::zeros({parameter.numel()}, flat_.options()));
    }
    if (counters.defined()) pieces.push_back(counters);
    at::Tensor bucket =
        flat_.slice(0, offsets_[first], counters.defined() ? flat_.numel() : offsets_[end]);
    at::cat_out(bucket, pieces);
    sent_.push_back(world_->start_all_reduce(bucket));
  }

  const World* world_;
  std::vector<at::Tensor> parameters_;
  std::vector<Index> offsets_{0};    // Of each parameter, and then of the counters.
  std::vector<std::size_t> firsts_;  // Each bucket's first parameter, then the parameter count.
  at::Tensor flat_;
  std::vector<World::Pending> sent_;
};

}  // namespace ddpstream::detail
