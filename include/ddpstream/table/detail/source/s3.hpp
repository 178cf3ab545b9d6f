#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <unistd.h>

#include <arrow/buffer.h>
#include <arrow/filesystem/filesystem.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/config.h>
#ifdef ARROW_S3
#include <arrow/filesystem/s3fs.h>
#endif

#include "ddpstream/core/launch.hpp"
#include "ddpstream/io/storage.hpp"
#include "ddpstream/table/detail/base/unwrap.hpp"

// Connecting to S3, through Arrow.
namespace ddpstream::detail {

using FileSystem = std::shared_ptr<arrow::fs::FileSystem>;

#ifdef ARROW_S3

/// Retries errors that the AWS SDK considers transient, for about 6 s by default. It also retries
/// unknown error codes, since S3-compatible servers have their own codes for throttling and Arrow
/// does not expose the HTTP status.
class BoundedRetries final : public arrow::fs::S3RetryStrategy {
 public:
  bool ShouldRetry(const AWSErrorDetail& error, std::int64_t retries) override {
    constexpr int unknown = 100;  // Aws::Client::CoreErrors::UNKNOWN
    return (error.should_retry || error.error_type == unknown) && retries + 1 < attempts_;
  }

  std::int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail& /*error*/,
                                             std::int64_t retries) override {
    return std::int64_t{50} << std::min<std::int64_t>(retries, 7);  // Milliseconds
  }

 private:
  Index attempts_ = number_variable("AWS_MAX_ATTEMPTS", 8);
};

/// The CA bundle to trust, or an empty string for Arrow's default. A wheel's Arrow would look only
/// at the path that its build machine had.
inline std::string ca_bundle() {
  for (const char* name : {"AWS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const char* path = variable(name)) return path;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (std::error_code ignored; std::filesystem::exists(path, ignored)) return path;
  }
  return "";
}

/// The connections of this process, one for each bucket and set of options.
class S3Clients {
 public:
  static S3Clients& instance() {
    static S3Clients clients;
    return clients;
  }

  /// `options` is the query of a URI, without its question mark.
  FileSystem get(const std::string& bucket, std::string options, const std::string& uri) {
    const std::scoped_lock lock{mutex_};
    if (!arrow::fs::IsS3Initialized()) {
      unwrap(arrow::fs::EnsureS3Initialized(), uri);
      started_here_ = true;
    }
    // Without a region Arrow would ask the public endpoint, and ignore these variables.
    for (const char* name : {"AWS_REGION", "AWS_DEFAULT_REGION"}) {
      if (variable(name) == nullptr || options.contains("region=")) continue;
      options += join({options.empty() ? "" : "&", "region=", variable(name)});
    }
    const std::string root = join({"s3://", bucket, options.empty() ? "" : "?", options});
    FileSystem& client = clients_[{getpid(), root}];  // A forked child must not share connections.
    if (client) return client;
    auto settings = unwrap(arrow::fs::S3Options::FromUri(root), uri);
    settings.retry_strategy = std::make_shared<BoundedRetries>();
    if (settings.tls_ca_file_path.empty()) settings.tls_ca_file_path = ca_bundle();
    const char* folder = variable("SSL_CERT_DIR");
    if (folder != nullptr && settings.tls_ca_dir_path.empty()) settings.tls_ca_dir_path = folder;
    settings.connect_timeout = 5;
    settings.request_timeout = 15;       // With no byte arriving.
    settings.allow_delayed_open = true;  // A small file is then one PUT.
    return client = unwrap(arrow::fs::S3FileSystem::Make(settings), uri);
  }

  void close() {
    const std::scoped_lock lock{mutex_};
    clients_.clear();
    if (started_here_) static_cast<void>(arrow::fs::EnsureS3Finalized());
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<pid_t, std::string>, FileSystem> clients_;
  bool started_here_ = false;
};

/// The AWS SDK crashes at exit if it is left running, and also if `atexit` or a static destructor
/// stops it, since its own statics may be gone by then. So a thread-local of the main thread stops
/// it: those are destroyed before any static object.
struct S3Closer {  // NOLINT(*-special-member-functions): there is only the one below
  ~S3Closer() { S3Clients::instance().close(); }
};

inline const bool s3_closes_at_exit = []() noexcept {
  if (gettid() != getpid()) return false;  // Another thread has loaded this code as a plug-in.
  thread_local const S3Closer closer;
  return true;
}();

#endif

}  // namespace ddpstream::detail
