#pragma once

#include <chrono>
#include <csignal>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "ddpstream/core/detail/base/threads.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/core/launch.hpp"
#include "ddpstream/ddp/detail/launcher_env.hpp"
#include "ddpstream/ddp/detail/listener.hpp"
#include "ddpstream/ddp/detail/route.hpp"
#include "ddpstream/ddp/detail/store_barrier.hpp"

namespace ddpstream::detail {

/// Gloo and the store write to their sockets with plain `write`, so a peer that has just died would
/// silently kill this rank. They expect SIGPIPE to be ignored, as it is under Python.
inline void ignore_sigpipe() {
  struct sigaction action{};
  if (sigaction(SIGPIPE, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_handler = SIG_IGN;
  sigaction(SIGPIPE, &action, nullptr);
}

/// Hosts the rendezvous store on `listener`. By default LibTorch would listen on every interface
/// even for 127.0.0.1, and the store has no authentication.
inline c10::intrusive_ptr<c10d::Store> serve_store(Listener listener,
                                                   std::chrono::milliseconds timeout) {
  c10d::TCPStoreOptions options;
  options.port = listener.port;
  options.isServer = true;
  options.waitWorkers = false;
  options.timeout = timeout;
  options.masterListenFd = listener.socket.release();
  return c10::make_intrusive<c10d::TCPStore>("127.0.0.1", options);
}

/// The result of `task`, or nullopt if it throws or times out. A call to a stalled store cannot be
/// interrupted, so the task's thread is then detached, and the task must own what it uses.
template <class Task>
auto with_timeout(std::chrono::milliseconds limit, Task task) -> std::optional<decltype(task())> {
  std::packaged_task<decltype(task())()> work{std::move(task)};
  auto result = work.get_future();
  std::thread thread = starting_threads([&] { return std::thread{std::move(work)}; });
  if (result.wait_for(limit) != std::future_status::ready) {
    thread.detach();
    return std::nullopt;
  }
  thread.join();
  try {
    return result.get();
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

/// The ranks' shared key-value store, used to connect them and to find out which has failed.
class Rendezvous {
  using Clock = std::chrono::steady_clock;
  using Store = StorePointer;

 public:
  /// Returns when all ranks have arrived.
  Rendezvous(Shard shard, std::chrono::seconds timeout)
      : shard_{shard}, endpoint_{StoreEndpoint::find(shard)}, timeout_{timeout} {
    ignore_sigpipe();
    const auto deadline = Clock::now() + timeout;
    auto [own, missing] = JobAttempt::enter(connect(), shard, deadline);
    store_ = std::move(own);
    if (missing.empty()) return;
    fail({missing, " of ", shard.world_size(), " did not arrive at ", endpoint_.address(),
          " within ", timeout.count(),
          " s; start every rank with that address, or raise the timeout"});
  }

  [[nodiscard]] Store store(const std::string& prefix) const {
    return c10::make_intrusive<c10d::PrefixStore>(prefix, store_);
  }

  [[nodiscard]] c10::intrusive_ptr<c10d::Backend> connect_gloo() const {
    using Gloo = c10d::ProcessGroupGloo;
    auto options = Gloo::Options::create(timeout_);
    options->threads = 1;
    const std::string address = endpoint_.one_machine ? "127.0.0.1" : own_address();
    if (const char* interfaces = variable("GLOO_SOCKET_IFNAME")) {
      const std::string names = interfaces;
      options->devices.push_back(Gloo::createDeviceForInterface(names.substr(0, names.find(','))));
    } else if (!address.empty()) {
      options->devices.push_back(Gloo::createDeviceForHostname(address));
    } else {
      options->devices.push_back(Gloo::createDefaultDevice());
    }
    return c10::make_intrusive<Gloo>(store("gloo"), static_cast<int>(shard_.rank()),
                                     static_cast<int>(shard_.world_size()), options);
  }

  /// Publishes this rank's error to the others, unless another rank has published one already.
  void announce(const std::string& cause) const {
    with_timeout(grace_period,
                 [store = store_, text = join({"rank ", shard_.rank(), " failed: ", cause})] {
                   return store->compareSet("failure", "", text);
                 });
  }

  /// After a collective has failed, describes the cause. Ranks that reach this call count as alive.
  [[nodiscard]] std::string diagnose() const {
    const auto diagnosis = with_timeout(2 * grace_period, [store = store_, shard = shard_] {
      if (store->check({"failure"})) return store->get_to_str("failure");
      const std::string absent =
          store_barrier(*store, "alive", shard, Clock::now() + grace_period, [] {});
      if (store->check({"failure"})) return store->get_to_str("failure");
      if (absent.empty()) return std::string{"the ranks did not make the same collective calls"};
      return store->compareSet("failure", "", absent + " died or stalled");
    });
    return diagnosis.value_or(endpoint_.launcher_hosts ? "the launcher died or stalled"
                                                       : "rank 0 failed, died or stalled");
  }

 private:
  static constexpr std::chrono::seconds grace_period{2};

  [[nodiscard]] Store connect() const {
    c10d::TCPStoreOptions options;
    options.port = endpoint_.port;
    options.isServer = shard_.rank() == 0 && !endpoint_.launcher_hosts;
    options.waitWorkers = false;
    options.timeout = timeout_;
    if (options.isServer) {
      if (endpoint_.is_loopback()) return serve_store(listen_on_loopback(endpoint_.port), timeout_);
      return c10::make_intrusive<c10d::TCPStore>(endpoint_.host, options);
    }
    // LibTorch's own retries can take several times its timeout.
    auto store = with_timeout(timeout_, [host = endpoint_.host, options]() -> Store {
      return c10::make_intrusive<c10d::TCPStore>(host, options);
    });
    if (store) return *store;
    fail({"rank 0 did not answer at ", endpoint_.address(), " within ", timeout_.count(),
          " s; check MASTER_ADDR and MASTER_PORT, or raise the timeout"});
  }

  /// The address at which other ranks can reach this machine, or empty if its hostname works, as
  /// Gloo assumes. Debian maps the hostname to 127.0.1.1, so the master's machine then learns its
  /// address from another rank. All ranks must call this.
  [[nodiscard]] std::string own_address() const {
    NetworkRoute route = NetworkRoute::to(endpoint_.host);
    if (route.is_public()) store_->set("master", route.remote);
    const std::string absent =
        store_barrier(*store_, "routed", shard_, Clock::now() + timeout_, [] {});
    if (!absent.empty()) fail({absent, " died or stalled while the ranks connected"});
    if (NetworkRoute::home().is_public()) return "";
    if (!route.is_public() && store_->check({"master"}))
      route = NetworkRoute::to(store_->get_to_str("master"));
    return route.local;
  }

  Shard shard_;
  StoreEndpoint endpoint_;
  std::chrono::seconds timeout_;
  Store store_;
};

}  // namespace ddpstream::detail
