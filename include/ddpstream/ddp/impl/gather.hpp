#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <torch/csrc/autograd/custom_function.h>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/ddp/gather.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream {

struct Gather::Function : torch::autograd::Function<Function> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& rows,
                            const Gather* gather, const Round& round) {
    // NOLINTNEXTLINE(*-reinterpret-cast): saved_data has no place for a pointer
    context->saved_data["world"] = reinterpret_cast<std::intptr_t>(gather->world_);
    context->saved_data["offset"] = round.offset;
    context->saved_data["shape"] = rows.sizes();
    return gather->exchange(rows.reshape({rows.size(0), round.width}), round);
  }

  // Every rank's loss has a gradient for these rows, and their owner needs the sum.
  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& outputs) {
    // NOLINTNEXTLINE(*-reinterpret-cast,performance-no-int-to-ptr)
    const Gather gather{*reinterpret_cast<const World*>(context->saved_data["world"].toInt())};
    const std::vector<std::int64_t> shape = context->saved_data["shape"].toIntVector();
    static_cast<void>(gather.agree(Call::backward, outputs.front()));
    const at::Tensor sum = gather.sum_over_ranks(outputs.front());
    const Index offset = context->saved_data["offset"].toInt();
    return {sum.narrow(0, offset, shape.front()).reshape(shape), {}, {}};
  }
};

DDPSTREAM_INLINE Gathered Gather::operator()(const at::Tensor& rows) const {
  if (rows.dim() == 0) detail::fail({"a tensor to gather needs a first dimension of rows"});
  std::vector<std::int64_t> shape = rows.sizes().vec();
  const Round round = agree(Call::forward, rows);
  shape.front() = round.total;
  return {.all = Function::apply(rows, this, round).view(shape), .offset = round.offset};
}

DDPSTREAM_INLINE void Gather::finish() const {
  const at::NoGradGuard no_grad;
  const at::Tensor nothing = at::empty({0}, world_->device());
  for (Round round = agree(Call::none, nothing); round.call != Call::none;
       round = agree(Call::none, nothing)) {
    const auto type = at::device(round.on_cpu ? at::kCPU : world_->device()).dtype(round.type);
    if (round.call == Call::forward) {
      static_cast<void>(exchange(at::empty({0, round.width}, type), round));
    } else {
      static_cast<void>(sum_over_ranks(at::zeros({round.longest, round.width}, type)));
    }
  }
}

DDPSTREAM_INLINE Gather::Round Gather::agree(Call call, const at::Tensor& rows) const {
  const std::vector<std::int64_t> mine{
      static_cast<std::int64_t>(call), c10::multiply_integers(rows.sizes().slice(1)),
      static_cast<std::int64_t>(rows.scalar_type()), rows.is_cpu() ? 1 : 0, rows.size(0)};
  const at::Tensor all = world_->all_gather(at::tensor(mine, at::kLong));
  Round round;
  const std::int64_t* first = nullptr;
  for (Index rank = 0; rank < world_->size(); ++rank) {
    const std::int64_t* theirs = all.data_ptr<std::int64_t>() + (rank * detail::length(mine));
    if (rank == world_->rank()) round.offset = round.total;
    round.rows.push_back(theirs[4]);
    round.total += theirs[4];
    round.longest = std::max(round.longest, theirs[4]);
    if (static_cast<Call>(theirs[0]) == Call::none) continue;
    if (first == nullptr) first = theirs;
    if (!std::equal(first, first + 4, theirs)) {
      detail::fail({"rank ", rank, " gathers a different tensor from earlier ranks; all must ",
                    "gather the same types and shapes, apart from the rows, in the same order"});
    }
  }
  if (first == nullptr) return round;
  round.call = static_cast<Call>(first[0]);
  round.width = first[1];
  round.type = static_cast<at::ScalarType>(first[2]);
  round.on_cpu = first[3] != 0;
  return round;
}

DDPSTREAM_INLINE at::Tensor Gather::exchange(const at::Tensor& rows, const Round& round) const {
  const at::Tensor padded = at::constant_pad_nd(rows, {0, 0, 0, round.longest - rows.size(0)});
  std::vector<at::Tensor> parts = world_->all_gather(padded).unbind();
  for (std::size_t rank = 0; rank < parts.size(); ++rank) {
    parts[rank] = parts[rank].narrow(0, 0, round.rows[rank]);
  }
  return at::cat(parts);
}

DDPSTREAM_INLINE at::Tensor Gather::sum_over_ranks(const at::Tensor& gradient) const {
  const auto type = at::promote_types(gradient.scalar_type(), at::kFloat);
  const at::Tensor sum = gradient.to(type).clone(at::MemoryFormat::Contiguous);
  world_->all_reduce(sum);
  return sum.to(gradient.scalar_type());
}

}  // namespace ddpstream
