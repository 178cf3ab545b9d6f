#pragma once

#include <atomic>
#include <mutex>
#include <semaphore>
#include <vector>

#include "ddpstream/table/detail/index/indexed_table.hpp"
#include "ddpstream/table/detail/store/block_source.hpp"
#include "ddpstream/table/detail/store/placement.hpp"

// Tables that fit in memory.
namespace ddpstream::detail {

/// Files in the grouped order, as one matrix. Each chunk is decoded once, straight into its place,
/// by the first thread that needs it.
class ResidentInOrder final : public BlockSource {
 public:
  static Index least_bytes(const IndexedTable& table) {
    return table.matrix_bytes() + table.budget.reader_bytes();
  }

  explicit ResidentInOrder(const IndexedTable& table)
      : table_{&table},
        memory_{table.matrix_bytes()},
        rows_{Rows::in(memory_.data(), table.index.rows(), table.dataset.width())},
        threads_{table.budget.threads(table.matrix_bytes(), table.budget.reader_bytes())},
        readers_{threads_},
        chunks_(table.dataset.chunks().size()),
        blocks_(table.blocks.size()) {
    for (const BlockSpan& block : table.blocks)
      views_.push_back(table.view(block, rows_.from(block.first)));
  }

  Shared<const StoredBlock> load(std::size_t block) override {
    if (!blocks_[block].done) assemble(block);
    return {.pointer = &views_[block]};
  }

  Shared<const StoredBlock> metadata(std::size_t block) override {
    decode_all();
    return load(block);
  }

  /// Fetches a remote table in parallel, since each worker would block on one chunk at a time.
  Owner begin_pass(Index /*held*/) override {
    if (table_->dataset.is_remote()) decode_all();
    return {};
  }

 private:
  /// Like `std::call_once`, but a thread may skip the wait and do other work.
  struct Once {
    std::mutex mutex;
    std::atomic<bool> done = false;

    void run(const auto& task, bool wait) {
      if (done) return;
      const auto lock = wait ? std::unique_lock{mutex} : std::unique_lock{mutex, std::try_to_lock};
      if (!lock || done) return;
      task();
      done = true;
    }
  };

  struct Release {
    void operator()(std::counting_semaphore<>* semaphore) const { semaphore->release(); }
  };

  void assemble(std::size_t number) {
    const BlockSpan& block = table_->blocks[number];
    const std::vector<BlockPiece> pieces = pieces_of(table_->index, block);
    for (const BlockPiece& piece : pieces) decode(piece.chunk, false);
    for (const BlockPiece& piece : pieces) {
      while (!chunks_[piece.chunk].done && decode_ahead()) decode(piece.chunk, false);
      decode(piece.chunk, true);  // Retries, and so throws, if another thread has failed.
    }
    blocks_[number].run([&] { table_->fill_nulls(block, rows_.from(block.first)); }, true);
  }

  /// Rather than wait for another thread, decodes a chunk that will be wanted later.
  bool decode_ahead() {
    const std::size_t chunk = ahead_++;
    if (chunk >= chunks_.size()) return false;
    try {
      decode(chunk, false);
    } catch (const Error&) {
      return false;  // The thread that needs this chunk will hit the same error.
    }
    return true;
  }

  void decode_all() {
    all_.run(
        [this] {
          parallel_for(chunks_.size(), threads_,
                       [this](std::size_t chunk) { decode(chunk, true); });
        },
        true);
  }

  void decode(std::size_t chunk, bool wait) {
    const Index first = table_->index.chunk_starts[chunk];
    const Index count = table_->index.chunk_starts[chunk + 1] - first;
    const auto task = [&] {
      readers_.acquire();
      const std::unique_ptr<std::counting_semaphore<>, Release> turn{&readers_};
      table_->decode(chunk, 0, count, rows_.from(first));
    };
    chunks_[chunk].run(task, wait);
  }

  const IndexedTable* table_;
  BigArray memory_;
  Rows rows_;
  Index threads_;
  std::counting_semaphore<> readers_;
  std::vector<Once> chunks_;
  std::vector<Once> blocks_;
  Once all_;
  std::vector<StoredBlock> views_;
  std::atomic<std::size_t> ahead_ = 0;
};

/// Files in any other order, regrouped in memory at once, since any block may need any chunk.
class ResidentRegrouped final : public BlockSource {
 public:
  static Index least_bytes(const IndexedTable& table) {
    return table.matrix_bytes() + Placement::least_working_bytes(table);
  }

  explicit ResidentRegrouped(const IndexedTable& table) : memory_{table.matrix_bytes()} {
    const Rows rows = Rows::in(memory_.data(), table.index.rows(), table.dataset.width());
    Placement::fill(table, rows);
    for (const BlockSpan& block : table.blocks) {
      views_.push_back(table.view(block, rows.from(block.first)));
    }
  }

  Shared<const StoredBlock> load(std::size_t block) override { return {.pointer = &views_[block]}; }
  Shared<const StoredBlock> metadata(std::size_t block) override { return load(block); }

 private:
  BigArray memory_;
  std::vector<StoredBlock> views_;
};

}  // namespace ddpstream::detail
