#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/ddp/detail/buckets.hpp"
#include "ddpstream/ddp/detail/stopwatch.hpp"
#include "ddpstream/ddp/synced_optimizer.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream {

DDPSTREAM_INLINE void sync_buffers(const World& world, const torch::nn::Module& model) {
  for (const at::Tensor& buffer : model.buffers()) {
    if (buffer.defined()) world.broadcast(buffer);
  }
}

DDPSTREAM_INLINE void sync_weights(const World& world, const torch::nn::Module& model) {
  for (const at::Tensor& parameter : model.parameters()) world.broadcast(parameter);
  sync_buffers(world, model);
}

DDPSTREAM_INLINE SyncedOptimizer::SyncedOptimizer(const World& world,
                                                  torch::optim::Optimizer& optimizer,
                                                  SyncOptions options)
    : world_{&world}, optimizer_{&optimizer}, options_{options} {
  if (std::isnan(options.clip) || options.clip < 0) {
    detail::fail({"the gradient clip must be positive, or 0 for none"});
  }
  detail::at_least(1, "the size of a bucket", options.bucket_bytes);
}

DDPSTREAM_INLINE SyncedOptimizer::SyncedOptimizer(SyncedOptimizer&& other) noexcept = default;
DDPSTREAM_INLINE SyncedOptimizer& SyncedOptimizer::operator=(SyncedOptimizer&& other) noexcept =
    default;
DDPSTREAM_INLINE SyncedOptimizer::~SyncedOptimizer() = default;

DDPSTREAM_INLINE void SyncedOptimizer::backward(const at::Tensor& loss, Index samples,
                                                const at::Tensor& weights) {
  weigh(loss, samples, weights).backward({}, std::nullopt, false, parameters_);
}

DDPSTREAM_INLINE void SyncedOptimizer::last_backward(const at::Tensor& loss, Index samples,
                                                     const at::Tensor& weights) {
  const at::Tensor weighted = weigh(loss, samples, weights);
  sending_ = true;
  buckets_->send_during([&] { weighted.backward({}, std::nullopt, false, parameters_); });
}

DDPSTREAM_INLINE StepResult SyncedOptimizer::step(StepFlags flags) {
  flags.stop = settle().any.stop || flags.stop;
  const at::NoGradGuard no_grad;
  detail::Stopwatch clock;
  const detail::Download report{exchange(flags, NonFinite::kept)};
  const std::span<const double> numbers = numbers_in(report);
  StepResult result = read(numbers);
  result.sync_seconds = clock.lap();
  if (result.samples > 0 && !result.skipped) update(numbers.subspan(users));
  return result;
}

DDPSTREAM_INLINE StepResult SyncedOptimizer::step_ahead(StepFlags flags) {
  if (scaled()) detail::fail({"with fp16 a step cannot run ahead; call step, or use bf16"});
  const at::NoGradGuard no_grad;
  detail::Stopwatch clock;
  detail::Download report{exchange(flags, NonFinite::zeroed)};
  const bool all_used = std::ranges::all_of(used_, [](double used) { return used > 0; });
  const std::span<const double> used = all_used ? used_ : numbers_in(report).subspan(users);
  const double seconds = clock.lap();
  if (all_used || numbers_in(report)[count] > 0) update(used);

  clock.lap();
  const auto before = std::exchange(pending_report_, std::move(report));
  StepResult result = before ? read(numbers_in(*before)) : StepResult{};
  result.sync_seconds = seconds + clock.lap();
  return result;
}

DDPSTREAM_INLINE StepResult SyncedOptimizer::settle() {
  const auto report = std::exchange(pending_report_, std::nullopt);
  return report ? read(numbers_in(*report)) : StepResult{};
}

DDPSTREAM_INLINE void SyncedOptimizer::fail_not_finite(const char* what) {
  detail::fail({"the ", what, " is not finite, so it was not applied to the weights; look for ",
                "infinite inputs, normalise them, or lower the learning rate"});
}

DDPSTREAM_INLINE void SyncedOptimizer::begin_step() {
  if (in_step_) return;
  parameters_.clear();
  for (auto& group : optimizer_->param_groups()) {
    for (const at::Tensor& parameter : group.params()) {
      parameter.mutable_grad().reset();
      if (parameter.is_complex())
        detail::fail(
            {"complex parameters cannot be synchronised; store their real and imaginary parts"});
      if (parameter.requires_grad()) parameters_.push_back(parameter);
    }
  }
  if (parameters_.empty()) detail::fail({"the optimizer has no parameter that needs a gradient"});

  const auto is_double = [](const at::Tensor& p) { return p.scalar_type() == at::kDouble; };
  const auto type =
      at::device(parameters_.front().device())
          .dtype(std::ranges::any_of(parameters_, is_double) ? at::kDouble : at::kFloat);
  if (!buckets_ || !buckets_->matches(parameters_, type)) {
    const Index counters = users - loss_sum + detail::length(parameters_);
    buckets_ = std::make_unique<detail::Buckets>(*world_, parameters_, type, options_.bucket_bytes,
                                                 counters);
  }
  loss_sum_ = at::zeros({1}, type);
  weight_sum_.reset();
  samples_ = unweighted_ = 0;
  in_step_ = true;
}

DDPSTREAM_INLINE at::Tensor SyncedOptimizer::weigh(const at::Tensor& loss, Index samples,
                                                   const at::Tensor& weights) {
  if (!loss.defined() || loss.numel() != 1 || !loss.requires_grad()) {
    detail::fail({"the loss must be one number that depends on the parameters: a batch's mean"});
  }
  if (sending_) detail::fail({"the step has had its last backward pass; call step first"});
  detail::at_least(1, "the number of samples in a loss", samples);
  begin_step();
  at::Tensor sum = loss.reshape({}).to(loss_sum_.scalar_type());
  if (weights.defined()) {
    const at::Tensor weight = weights.detach().sum(loss_sum_.scalar_type()).to(loss_sum_.device());
    weight_sum_ = weight_sum_.defined() ? weight_sum_ + weight : weight;
    sum = sum * weight;
  } else {
    unweighted_ += samples;
    sum = sum * static_cast<double>(samples);
  }
  loss_sum_ += sum.detach();
  samples_ += samples;
  return sum * scale();
}

DDPSTREAM_INLINE at::Tensor SyncedOptimizer::exchange(StepFlags flags, NonFinite non_finite) {
  begin_step();
  in_step_ = sending_ = false;
  used_.clear();
  for (const at::Tensor& parameter : parameters_)
    used_.push_back(parameter.grad().defined() ? 1 : 0);
  std::vector<double> counters{static_cast<double>(unweighted_), static_cast<double>(samples_),
                               flags.more ? 1.0 : 0.0, flags.stop ? 1.0 : 0.0};
  counters.append_range(used_);
  const at::Tensor on_host = at::tensor(counters, at::kDouble).to(loss_sum_.scalar_type());
  const at::Tensor own = at::cat({loss_sum_, detail::upload(on_host, loss_sum_.device())});
  if (weight_sum_.defined()) own[weight_sum - loss_sum] += weight_sum_;
  const auto [gradients, sums] = buckets_->finish(own);
  const at::Tensor weight = sums[weight_sum - loss_sum];
  gradients.div_(weight.masked_fill(weight == 0, 1) * scale());
  const at::Tensor length = at::norm(gradients, 2, {0}, true);
  if (options_.clip > 0) {
    gradients.mul_(((length[0] + 1e-6).reciprocal() * options_.clip).clamp_max(1));
  }
  if (non_finite == NonFinite::zeroed) gradients.masked_fill_(~(length + sums[0]).isfinite(), 0);
  return at::cat({length, sums}).to(at::kDouble);
}

DDPSTREAM_INLINE std::span<const double> SyncedOptimizer::numbers_in(
    const detail::Download& report) const {
  const at::Tensor& numbers = report.wait();
  world_->require_sound();
  return {numbers.data_ptr<double>(), detail::to_size(numbers.numel())};
}

DDPSTREAM_INLINE StepResult SyncedOptimizer::read(std::span<const double> numbers) {
  StepResult result{.samples = std::llround(numbers[count]),
                    .any = {.more = numbers[more] > 0, .stop = numbers[stop] > 0}};
  if (result.samples == 0) return result;
  result.loss = numbers[loss_sum] / (numbers[weight_sum] != 0 ? numbers[weight_sum] : 1);
  if (!std::isfinite(result.loss)) fail_not_finite("loss");
  result.skipped = !std::isfinite(numbers[norm]);
  if (scaled()) loss_scale_.update(result.skipped);
  if (result.skipped && (!scaled() || loss_scale_.value < 0x1p-40)) fail_not_finite("gradient");
  return result;
}

DDPSTREAM_INLINE void SyncedOptimizer::update(std::span<const double> used) {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (used[i] == 0) continue;
    parameters_[i].mutable_grad() = buckets_->gradient(i).to(parameters_[i].options());
  }
  optimizer_->step();
}

}  // namespace ddpstream
