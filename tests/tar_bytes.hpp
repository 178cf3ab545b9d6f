#pragma once

#include <numeric>
#include <string>
#include <string_view>

/// One member of a tar archive in the ustar form.
inline std::string tar_member(std::string_view name, std::string_view data, char type = '0') {
  std::string header(512, '\0');
  const auto put_octal = [&](std::size_t end, std::size_t digits, std::size_t number) {
    for (; digits > 0; --digits, number /= 8) header[--end] = static_cast<char>('0' + (number % 8));
  };
  name.copy(header.data(), 100);
  put_octal(135, 11, data.size());
  header.replace(148, 9, std::string(8, ' ') + type);
  header.replace(257, 5, "ustar");
  put_octal(154, 6,
            std::accumulate(header.begin(), header.end(), 0U,
                            [](unsigned sum, unsigned char byte) { return sum + byte; }));
  return header.append(data).append((512 - (data.size() % 512)) % 512, '\0');
}

inline std::string tar_end() { return std::string(1024, '\0'); }  // NOLINT(*-braced-init-list)
