#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include <netinet/in.h>
#include <sys/socket.h>

#include "ddpstream/io/posix.hpp"

namespace ddpstream::detail {

struct Listener {
  Descriptor socket;
  std::uint16_t port = 0;
};

/// Listens on 127.0.0.1 only. Port 0 asks for a free one.
inline Listener listen_on_loopback(std::uint16_t port) {
  const std::string what = join({"cannot listen on 127.0.0.1:", port});
  Descriptor listener{checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), what)};
  const int yes = 1;
  checked(setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes), what);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* generic = reinterpret_cast<sockaddr*>(&address);  // NOLINT(*-reinterpret-cast): the C API
  socklen_t size = sizeof address;
  checked(bind(listener.get(), generic, size), what);
  checked(listen(listener.get(), SOMAXCONN), what);
  checked(getsockname(listener.get(), generic, &size), what);
  return {.socket = std::move(listener), .port = ntohs(address.sin_port)};
}

}  // namespace ddpstream::detail
