#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <optional>
#include <string>

#include <sys/ioctl.h>
#include <unistd.h>

#include "ddpstream/io/posix.hpp"
#include "ddpstream/train/epoch_report.hpp"

namespace ddpstream::detail {

inline std::string rounded(double number, int digits) {
  std::array<char, 32> text{};
  char* const last = text.data() + text.size();
  return {text.data(),
          std::to_chars(text.data(), last, number, std::chars_format::general, digits).ptr};
}

inline std::string clock_text(double seconds) {
  const Index whole = std::llround(seconds);
  const auto two = [](Index n) { return join({n < 10 ? ":0" : ":", n}); };
  if (whole < 3600) return join({whole / 60, two(whole % 60)});
  return join({whole / 3600, two(whole / 60 % 60), two(whole % 60)});
}

/// The trainer's output on stderr: a progress bar on a terminal, and otherwise the same text as a
/// line every 10 seconds. Only the leader's console is enabled.
class Console {
  using Clock = std::chrono::steady_clock;

 public:
  explicit Console(bool enabled) : enabled_{enabled}, terminal_{isatty(STDERR_FILENO) != 0} {}

  Console(const Console&) = delete;
  Console(Console&&) = delete;
  Console& operator=(const Console&) = delete;
  Console& operator=(Console&&) = delete;
  ~Console() { erase_bar(); }

  void say(const std::string& line) {
    erase_bar();
    if (enabled_) write_all(STDERR_FILENO, line + "\n");
    if (terminal_) next_draw_ = {};
  }

  /// `step` of `total` over all epochs. A stream has no total.
  void progress(Index epoch, Index epochs, Index step, std::optional<Index> total, double loss) {
    const auto now = Clock::now();
    if (!first_) first_ = {now, step};
    if (!enabled_ || now < next_draw_) return;
    next_draw_ = now + std::chrono::milliseconds{terminal_ ? 100 : 10'000};

    std::string line = join({"epoch ", epoch + 1, "/", epochs, " "});
    if (total) {
      const std::size_t filled =
          to_size(std::min(bar_width, bar_width * step / std::max<Index>(1, *total)));
      line += join({"[", std::string(filled, '#'), std::string(bar_width - filled, '.'), "] step ",
                    step, "/", *total});
    } else {
      line += join({"step ", step});
    }
    line += ", loss " + rounded(loss, 4);
    if (total && step > first_->second) {
      const double pace = std::chrono::duration<double>{now - first_->first}.count() /
                          static_cast<double>(step - first_->second);
      line += ", " + clock_text(pace * static_cast<double>(*total - step)) + " left";
    }
    // The cursor goes back to the start, so that an error message replaces the bar.
    write_all(STDERR_FILENO,
              terminal_ ? "\r\033[K" + line.substr(0, columns() - 1) + "\r" : line + "\n");
    drawn_ = terminal_;
  }

  void summary(const EpochReport& report, Index epochs) {
    std::string line = join({"epoch ", report.epoch + 1, "/", epochs, ":"});
    for (const auto& [name, score] : report.scores) {
      const bool shown =
          name == "train_loss" || (name.starts_with("val_") && name != "val_samples");
      if (shown) line += join({" ", name, " ", rounded(score, 4), ","});
    }
    say(line + " lr " + rounded(report["lr"], 3));

    const auto whole = [&](const char* name, double factor = 1) {
      return std::llround(report[name] * factor);
    };
    line = join({"  ", whole("train_samples"), " samples (by rank: ", by_rank(report), ")"});
    if (report["dropped_samples"] > 0) line += join({", ", whole("dropped_samples"), " dropped"});
    if (report.scores.contains("val_samples"))
      line += join({", ", whole("val_samples"), " validated"});
    say(line + join({", global batch ", whole("global_batch")}));
    say(join({"  ", whole("samples_per_second"), " samples/s: ", whole("data_share", 100),
              "% waiting for data, ", whole("compute_share", 100), "% computing, ",
              whole("sync_share", 100), "% syncing"}));
  }

 private:
  static constexpr Index bar_width = 20;

  static std::string by_rank(const EpochReport& report) {
    if (report.rank_samples.size() > 8) {
      const auto [least, most] = std::ranges::minmax(report.rank_samples);
      return join({least, " to ", most});
    }
    return listed(report.rank_samples, " + ");
  }

  static std::size_t columns() {
    winsize size{};
    // NOLINTNEXTLINE(*-vararg)
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  }

  void erase_bar() {
    if (std::exchange(drawn_, false)) write_all(STDERR_FILENO, "\r\033[K");
  }

  bool enabled_;
  bool terminal_;
  bool drawn_ = false;
  Clock::time_point next_draw_;
  std::optional<std::pair<Clock::time_point, Index>> first_;
};

}  // namespace ddpstream::detail
