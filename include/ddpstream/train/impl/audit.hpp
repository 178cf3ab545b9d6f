#pragma once

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/tensor/collate.hpp"
#include "ddpstream/train/audit.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream {

DDPSTREAM_INLINE Metadata identity_of(const torch::nn::Module& model) {
  Metadata description;
  for (const auto& [name, tensor] : detail::weights_of(model)) {
    description["model weight " + name] = detail::shape_text(tensor);
  }
  return description;
}

DDPSTREAM_INLINE void require_agreement(const World& world, const Metadata& description) {
  Checkpoint mine;
  mine.put("description", description);
  Metadata leaders;
  Checkpoint{world.broadcast(mine.bytes()), "the leader's set-up"}.restore("description", leaders);
  const std::string here = detail::join({"on rank ", world.rank()});
  for (const std::string& difference :
       world.all_gather(detail::differences(leaders, "on rank 0", description, here))) {
    if (!difference.empty())
      detail::fail({"the ranks differ in ", difference, "; start all with the same settings"});
  }
}

DDPSTREAM_INLINE void BatchAudit::check(const World& world) const {
  const at::Tensor all = world.all_gather(at::tensor(record_, at::kLong));
  const auto record = [&](Index rank) {
    return all.data_ptr<std::int64_t>() + (rank * 2 * batches);
  };
  for (Index rank = 1; rank < world.size(); ++rank) {
    for (Index other = 0; other < rank; ++other) {
      if (!detail::fed_alike(record(other), record(rank))) continue;
      detail::fail({"ranks ", other, " and ", rank, " are fed the same batches; make each sample ",
                    "depend on its index, with RandomMap in place of a generator of your own"});
    }
  }
}

}  // namespace ddpstream
