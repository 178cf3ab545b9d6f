#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/core/random.hpp"
#include "ddpstream/io/lease.hpp"
#include "ddpstream/io/paths.hpp"
#include "ddpstream/io/publish.hpp"

namespace ddpstream::detail {

/// The files below a folder or URI, other than hidden ones.
DDPSTREAM_LAZY
std::set<std::string> names_in(const std::string& folder) {
  std::set<std::string> names;
  if (is_uri(folder)) {
    for (ListedFile& file : storage_of(folder).list(folder)) {
      if (!is_hidden(file.path)) names.insert(std::move(file.path));
    }
  } else {
    const auto found = files_below(make_folder(folder) / "", folder, std::not_fn(is_hidden<>));
    names.insert(found.begin(), found.end());
  }
  return names;
}

/// One builder of some files in a folder or URI. Any number of them, in any processes, share the
/// work through locks or leases, and take over that of one which has died.
///
/// It starts anywhere and goes on in order until it meets another's work, since neighbouring files
/// are often made from the same input.
class SharedBuild {
 public:
  using Make = std::function<void(Index number, const Descriptor& out)>;

  /// `temporary` must outlive it.
  DDPSTREAM_LAZY
  SharedBuild(std::string folder, std::vector<std::string> names, const CacheFolder& temporary)
      : folder_{std::move(folder)}, names_{std::move(names)}, temporary_{&temporary} {
    look();
  }

  [[nodiscard]] const std::set<Index>& missing() const { return missing_; }

  /// Builds one file. Returns false if others are building all that are missing.
  DDPSTREAM_LAZY
  bool build_next(const Make& make) {
    check_interrupt();
    if (missing_.contains(next_) && try_build(next_, make)) return true;
    look();
    std::vector<Index> order{missing_.begin(), missing_.end()};
    std::ranges::shuffle(order, Random{draw_entropy()});
    return std::ranges::any_of(order, [&](Index number) { return try_build(number, make); });
  }

  /// Shows how many files all the builders have made. It looks at the folder once a second at most.
  DDPSTREAM_LAZY
  void report(ProgressMeter& meter) {
    if (meter.is_shown() && Clock::now() - looked_ > std::chrono::seconds{1}) look();
    meter.advance_to(length(names_) - length(missing_));
  }

  /// Returns once all the files are there.
  DDPSTREAM_LAZY
  void finish(const Make& make, ProgressMeter& meter) {
    using std::chrono::milliseconds;
    for (milliseconds pause{10}; !missing_.empty(); report(meter)) {
      while (build_next(make)) report(meter);  // Its last call looks at the folder again.
      if (missing_.empty()) return;
      std::this_thread::sleep_for(pause);
      pause = std::min(2 * pause, milliseconds{1000});
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  DDPSTREAM_LAZY
  void look() {
    looked_ = Clock::now();
    const std::set<std::string> present = names_in(folder_);
    missing_.clear();
    for (Index number = 0; number < length(names_); ++number) {
      if (!present.contains(names_[to_size(number)])) missing_.insert(number);
    }
  }

  DDPSTREAM_LAZY
  bool try_build(Index number, const Make& make) {
    const std::string& name = names_[to_size(number)];
    const std::string path = path_in(folder_, name);
    const auto is_made = [&] { return size_of_file(path).has_value(); };
    if (is_uri(folder_)) {
      const auto lease = Lease::try_acquire(path_in(folder_, "_claims/" + name), watches_[number]);
      if (!lease || is_made()) return false;
      const Descriptor file = temporary_->temporary_file();
      make(number, file);
      if (!lease->is_held() || is_made()) return false;  // A file that is in use must not change.
      upload(file, path);
    } else {
      const NameLocks locks{folder_};
      if (!locks.try_lock_for_build(name) || is_made()) return false;
      const auto make_durably = [&](const auto& /*path*/, const Descriptor& file) {
        make(number, file);
        checked(fsync(file.get()), "cannot write " + path);
      };
      publish(path, make_durably, is_made);
    }
    missing_.erase(number);
    next_ = number + 1;
    return true;
  }

  std::string folder_;
  std::vector<std::string> names_;
  const CacheFolder* temporary_;
  std::set<Index> missing_;
  std::map<Index, Lease::Watch> watches_;
  Clock::time_point looked_;
  Index next_ = -1;
};

}  // namespace ddpstream::detail
