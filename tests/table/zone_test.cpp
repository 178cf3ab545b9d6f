#include <doctest/doctest.h>

#include <ddpstream/table/detail/time/find_zone.hpp>

namespace {

std::int64_t offset_in(const char* name, std::int64_t seconds) {
  const auto zone = ddpstream::detail::find_zone(name);
  return zone ? zone->offset_at(seconds) : -1;
}

}  // namespace

TEST_CASE("A named zone changes its offset at the exact second") {
  const auto check = [](const char* name, std::int64_t at, int before, int after) {
    CAPTURE(name);
    CHECK(offset_in(name, at - 1) == before);
    CHECK(offset_in(name, at) == after);
  };
  check("Europe/Paris", 1'711'846'800, 3600, 7200);       // 2024-03-31
  check("Europe/Paris", 2'216'250'000, 3600, 7200);       // 2040-03-25, after the database's end
  check("Pacific/Apia", 1'325'239'200, -36'000, 50'400);  // It left out 2011-12-30.
  check("America/Boa_Vista", 970'977'600, -14'400, -10'800);  // A summer of one week
  check("America/Boa_Vista", 971'578'800, -10'800, -14'400);
  CHECK(offset_in("Europe/Paris", -9'000'000'000) == 561);  // Local mean time
  CHECK(offset_in("+05:30", 0) == 19'800);
  CHECK(offset_in("Europe/Nowhere", 0) == -1);
}
