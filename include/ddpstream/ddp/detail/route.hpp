#pragma once

#include <array>
#include <memory>
#include <string>

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ddpstream/io/posix.hpp"

namespace ddpstream::detail {

/// The local and remote addresses of the route to a host. Looking it up sends no packets.
struct NetworkRoute {
  std::string local;  ///< Both are empty if there is no route.
  std::string remote;

  static NetworkRoute to(const std::string& host) {
    addrinfo wanted{};
    wanted.ai_socktype = SOCK_DGRAM;
    addrinfo* first = nullptr;
    if (getaddrinfo(host.c_str(), "9", &wanted, &first) != 0) return {};
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> all{first, &freeaddrinfo};
    for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
      const Descriptor probe{socket(one->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
      sockaddr_storage storage{};
      auto* own = reinterpret_cast<sockaddr*>(&storage);  // NOLINT(*-reinterpret-cast): the C API
      socklen_t size = sizeof storage;
      if (connect(probe.get(), one->ai_addr, one->ai_addrlen) != 0 ||
          getsockname(probe.get(), own, &size) != 0)
        continue;
      return {.local = text_of(own, size), .remote = text_of(one->ai_addr, one->ai_addrlen)};
    }
    return {};
  }

  /// The route to this machine's own hostname.
  static NetworkRoute home() {
    std::array<char, 256> name{};
    return gethostname(name.data(), name.size() - 1) == 0 ? to(name.data()) : NetworkRoute{};
  }

  /// Whether another machine could use these addresses.
  [[nodiscard]] bool is_public() const {
    return !remote.empty() && !remote.starts_with("127.") && remote != "::1";
  }

 private:
  static std::string text_of(const sockaddr* address, socklen_t size) {
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    return text.data();
  }
};

}  // namespace ddpstream::detail
