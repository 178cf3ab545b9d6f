#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <ATen/ATen.h>

#include "ddpstream/core/launch.hpp"
#include "ddpstream/tensor/error_message.hpp"

namespace ddpstream {

enum class DeviceChoice : unsigned char {
  automatic,  ///< CUDA if there is a GPU, else the CPU.
  cpu,
  cuda,
};

class World;
namespace detail {
struct ProcessGroups;
ProcessGroups* process_groups_of(const World& world);
}  // namespace detail

/// The ranks of a job, and the collectives between them. A lone process is a world of one, where
/// they cost nothing, so no code needs to ask whether it is distributed.
///
/// All ranks must make the same collective calls in the same order, one at a time. CPU tensors
/// travel over Gloo and CUDA tensors over NCCL. If a rank dies, or keeps the others waiting beyond
/// the timeout, they throw an `Error` that names it.
class World {
 public:
  /// An asynchronous collective. The world must outlive it.
  class Pending {
   public:
    /// For a CUDA tensor it is the current stream that waits, and not the host.
    void wait() const {
      if (wait_) wait_();
    }

   private:
    friend class World;
    std::function<void()> wait_;
  };

  /// A lone process on the CPU, whatever the launcher's variables say.
  World() = default;

  /// Joins the ranks that the launcher started, and waits up to `timeout` for them. `run` calls it.
  explicit World(DeviceChoice choice, std::chrono::seconds timeout = std::chrono::minutes{10});

  [[nodiscard]] Shard shard() const { return launch_.shard; }
  [[nodiscard]] Index rank() const { return shard().rank(); }
  [[nodiscard]] Index size() const { return shard().world_size(); }

  /// True on one rank of the whole job: the one that prints and writes.
  [[nodiscard]] bool is_leader() const { return rank() == 0; }

  /// Where this rank's model and batches belong.
  [[nodiscard]] at::Device device() const { return device_; }

  /// The world size, the launcher and the backend, as one line for a log.
  [[nodiscard]] std::string describe() const;

  /// Replaces a contiguous tensor with its sum over the ranks, which has the same bits on all.
  void all_reduce(const at::Tensor& tensor) const { start_all_reduce(tensor).wait(); }

  /// An asynchronous `all_reduce`. Do not touch the tensor until `wait` has returned.
  [[nodiscard]] Pending start_all_reduce(const at::Tensor& tensor) const;

  /// Overwrites a tensor with the leader's.
  void broadcast(const at::Tensor& tensor) const;

  /// The leader's text.
  [[nodiscard]] std::string broadcast(std::string text) const;

  /// Every rank's tensor, all of one shape, stacked along a new first dimension.
  [[nodiscard]] at::Tensor all_gather(const at::Tensor& tensor) const;

  /// Every rank's text, in order of rank.
  [[nodiscard]] std::vector<std::string> all_gather(std::string text) const;

  /// Whether any rank passed true.
  [[nodiscard]] bool any(bool flag) const;

  /// Runs `task` on the leader while the others wait. If it fails, all ranks throw.
  template <class Task>
  void on_leader(const Task& task) const {
    std::string failure;
    try {
      if (is_leader()) task();
    } catch (const std::exception& error) {
      failure = "!" + error_message(error);
    }
    failure = broadcast(std::move(failure));
    if (!failure.empty()) throw Error{failure.substr(1)};
  }

  /// Throws if an NCCL collective has failed. Such failures are asynchronous, so call this once a
  /// result has reached the host. Every collective also checks for earlier failures.
  void require_sound() const;

 private:
  friend detail::ProcessGroups* detail::process_groups_of(const World& world);

  /// `start(backend)` launches the collective. It is defined in impl/world.hpp.
  template <class Start>
  [[nodiscard]] Pending collective(const at::Tensor& tensor, const Start& start) const;

  Launch launch_{.shard = {}, .local_rank = 0, .origin = "a lone process"};
  at::Device device_ = at::kCPU;
  std::shared_ptr<detail::ProcessGroups> groups_;  // Null in a world of one.
};

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/ddp/impl/world.hpp"
#endif
