#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "ddpstream/train/epoch_report.hpp"

// TensorBoard's event files: records of `Event` protocol buffers. Scalars need only six fields,
// which is too little to depend on protobuf and TensorFlow's schemas for.
namespace ddpstream::detail::tensorboard {

inline std::string little_endian(std::uint64_t value, unsigned bytes) {
  std::string out;
  for (unsigned i = 0; i < bytes; ++i) out += static_cast<char>(value >> (8 * i));
  return out;
}

inline std::string varint(std::uint64_t value) {
  std::string out;
  for (; value >= 0x80; value >>= 7U) out += static_cast<char>(value | 0x80U);
  return out + static_cast<char>(value);
}

inline std::string field(unsigned number, std::string_view bytes) {
  return join({varint((number << 3U) | 2U), varint(bytes.size()), bytes});
}

/// CRC-32C, rotated and offset as TFRecord files have it.
inline std::string masked_crc(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) != 0 ? 0x82f63b78U : 0U);
  }
  return little_endian(std::rotr(~crc, 15) + 0xa282ead8U, 4);
}

/// One record: an Event with its wall_time (field 1), its step (2) and `content`.
inline std::string record(double wall_time, Index step, std::string_view content) {
  const std::string event = join({"\x09", little_endian(std::bit_cast<std::uint64_t>(wall_time), 8),
                                  "\x10", varint(static_cast<std::uint64_t>(step)), content});
  const std::string size = little_endian(event.size(), 8);
  return size + masked_crc(size) + event + masked_crc(event);
}

/// What a file begins with: Event.file_version.
inline std::string header() { return record(0, 0, field(3, "brain.Event:2")); }

/// An epoch's scores, with the epoch as the step.
inline std::string event(const EpochReport& report) {
  std::string summary;
  for (const auto& [name, score] : report.scores) {
    if (name == "timestamp") continue;
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(score));
    // Summary.value, with its tag (1) and its simple_value (2)
    summary += field(1, field(1, name) + "\x15" + little_endian(bits, 4));
  }
  return record(report["timestamp"], report.epoch, field(5, summary));  // Event.summary
}

}  // namespace ddpstream::detail::tensorboard
