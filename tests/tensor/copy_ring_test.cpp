#include <deque>

#include "torch_support.hpp"

namespace late {

/// A queue of copies that run as late as a GPU may run them: only when someone waits.
struct Queue {
  std::deque<std::pair<torch::Tensor, torch::Tensor>> copies;
  std::size_t done = 0;
  std::size_t most_under_way = 0;
  int buffers = 0;
};

struct Event {
  Queue* queue;
  std::size_t end;

  void synchronize() const {
    for (; queue->done < end; ++queue->done, queue->copies.pop_front()) {
      queue->copies.front().second.copy_(queue->copies.front().first);
    }
  }
};

struct Link {
  Queue* queue;

  [[nodiscard]] torch::Tensor buffer(ds::Index bytes) const {
    ++queue->buffers;
    return torch::zeros({bytes}, torch::kByte);
  }

  static torch::Tensor target_for(const torch::Tensor& host) { return torch::zeros_like(host); }

  [[nodiscard]] Event start(const torch::Tensor& from, const torch::Tensor& to) const {
    queue->copies.emplace_back(from, to);
    queue->most_under_way = std::max(queue->most_under_way, queue->copies.size());
    return {.queue = queue, .end = queue->done + queue->copies.size()};
  }
};

}  // namespace late

TEST_CASE("CopyRing: a buffer is filled again only after its copy, and all are in use at once") {
  late::Queue queue;
  ds::detail::CopyRing ring{late::Link{&queue}, 3, 20};
  const std::vector tensors{torch::rand({7, 9}), torch::rand({4, 6}, torch::kDouble).t(),
                            torch::empty({0, 3}), torch::rand({5}) > 0.5, torch::full({}, 7)};
  std::vector<torch::Tensor> sent;
  for (const torch::Tensor& tensor : tensors) {
    const torch::Tensor source = tensor.clone();
    sent.push_back(ring.send(source));
    source.zero_();
  }
  CHECK_FALSE(same(sent.back(), tensors.back()));  // The copies really are late.
  ring.finish();
  for (std::size_t i = 0; i < tensors.size(); ++i) CHECK(same(sent[i], tensors[i]));
  CHECK(queue.buffers == 3);
  CHECK(queue.most_under_way == 3);
}

TEST_CASE("ToDevice: every tensor of a batch has arrived when it is handed on") {
  struct Own {
    torch::Tensor pixels;
    std::pair<ds::Padded, std::vector<std::string>> words;
    auto tensors() { return std::tie(pixels, words); }
  };
  const torch::Tensor host = torch::rand({3, 2});
  std::tuple batch{Own{host, {{host, host}, {"a"}}}, torch::data::Example<>{host, host}};
  late::Queue queue;
  ds::detail::CopyRingPool<late::Link> pool;
  pool.copy_batch(batch, [&] { return late::Link{&queue}; });

  const auto& [own, example] = batch;
  for (const torch::Tensor& moved :
       {own.pixels, own.words.first.values, example.data, example.target}) {
    CHECK((same(moved, host) && !moved.is_same(host)));
  }
  CHECK(own.words.first.lengths.is_same(host));
  pool.copy_batch(batch, [&] { return late::Link{&queue}; });
  CHECK(queue.buffers == 4);
  CHECK_FAILS(ds::ToDevice{torch::kMPS}, "there is no GPU for the device mps");
}
