#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/context.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/run/description.hpp"
#include "ddpstream/core/record.hpp"

// A pipeline is a chain of nodes, each of which opens those ahead of it.
namespace ddpstream::detail {

template <class Node, class S>
struct StageNode {
  struct Link {
    Link(Node before, S last) : upstream{std::move(before)}, stage{std::move(last)} {}

    Node upstream;
    S stage;
  };

  Shared<const Link> link;

  [[nodiscard]] auto open(const Context& context) const {
    return link->stage.open(link->upstream.open(context), context);
  }

  [[nodiscard]] auto parents() const { return std::tie(link->upstream); }

  [[nodiscard]] Description describe() const { return description_of_stage(link->stage); }
};

/// A node whose type shows only what it opens.
template <class Opened>
struct AnyNode {
  std::function<Opened(const Context&)> open;
  std::function<Description()> describe = [] { return Description{}; };

  static AnyNode of(const auto& node) {
    return {[node](const Context& context) { return Opened{node.open(context)}; },
            [node] { return description_of(node); }};
  }
};

/// Opens its upstream the first time only, and hands out copies of that from then on.
template <class Node>
class CacheNode {
  using Opened = decltype(std::declval<const Node&>().open(Context{}));

 public:
  explicit CacheNode(Node upstream) : state_{share<State>(std::move(upstream))} {}

  [[nodiscard]] auto open(const Context& context) const {
    const std::scoped_lock lock{state_->mutex};
    auto& opened = state_->opened;
    return opened ? *opened : opened.emplace(state_->upstream.open(context));
  }

  [[nodiscard]] auto parents() const { return std::tie(std::as_const(state_->upstream)); }

  [[nodiscard]] Description describe() const
    requires OverTable<Opened>
  {
    Description own{.view = [*this] {
      const auto store = open({}).store();
      return Shared<const TableInfo>{store.pointer, store.owner};
    }};
    if (HasColumns<Sample<Opened>>) own.columns = [*this] { return open({}).store()->columns(); };
    return own;
  }

 private:
  struct State {
    explicit State(Node node) : upstream{std::move(node)} {}

    Node upstream;
    std::mutex mutex;
    std::optional<Opened> opened;
  };

  Shared<State> state_;
};

/// A source that is indexed when it is first opened. The sequence `S` describes itself.
template <class S>
class LazyNode {
 public:
  explicit LazyNode(std::function<S()> make) : made_{Make{std::move(make)}} {}

  [[nodiscard]] S open(const Context& context) const { return made_.open(context); }
  [[nodiscard]] Description describe() const { return open({}).describe(); }

 private:
  struct Make {
    std::function<S()> make;
    [[nodiscard]] S open(const Context& /*context*/) const { return make(); }
  };

  CacheNode<Make> made_;
};

}  // namespace ddpstream::detail
