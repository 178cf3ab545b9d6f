#pragma once

#include <array>
#include <cstring>
#include <optional>
#include <source_location>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <ddpstream/core/bytes.hpp>
#include <ddpstream/core/detail/order/mix_schedule.hpp>
#include <ddpstream/core/position.hpp>
#include <ddpstream/core/vocabulary.hpp>
#include <ddpstream/corpus/detail/tar_block.hpp>
#include <ddpstream/io/cache_format.hpp>
#include <ddpstream/io/paths.hpp>
#include <ddpstream/table/detail/base/numbers.hpp>
#include <ddpstream/table/detail/source/delta_names.hpp>
#include <ddpstream/table/detail/source/partitions.hpp>
#include <ddpstream/table/detail/source/space_collapser.hpp>
#include <ddpstream/table/detail/spec/snapshot.hpp>
#include <ddpstream/table/detail/spec/where.hpp>
#include <ddpstream/table/detail/time/time_pattern.hpp>
#include <ddpstream/table/detail/time/zone.hpp>
#include <ddpstream/table/time.hpp>
#include <ddpstream/train/detail/seal.hpp>

#include "tar_bytes.hpp"

// What each parser must do with any bytes at all. The fuzzer and the seeded test share these. Each
// returns whether the parser accepted the bytes, and throws a std::logic_error if it misbehaved.

namespace properties {

using namespace ddpstream;
using namespace ddpstream::detail;

inline void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) throw std::logic_error{join({"the property in line ", where.line(), " is broken"})};
}

/// The result, or nothing if it was refused in the proper way.
template <class Parse>
auto attempt(const Parse& parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const Error&) {
    return std::nullopt;
  }
}

inline bool spans(std::string_view text) {
  const auto span = attempt([&] { return TimeSpan::parse(text); });
  if (!span) return false;
  expect(*span >= TimeSpan{} && *span == TimeSpan::parse(join({"0", text})));
  const Time day = Time::parse("2024-01-31");
  expect(!Zone{}.exceeds(day, day, *span));
  return true;
}

inline bool sizes(std::string_view text) {
  const auto size = attempt([&] { return Bytes::parse(text); });
  if (!size || size->count() > Index{1} << 52) return size.has_value();
  const Index shown = Bytes::parse(size->to_string()).count();
  expect(shown >= size->count() && shown - size->count() <= size->count() / 10);
  return true;
}

inline bool dates(std::string_view text) {
  const auto unaided = Time::try_parse(text);
  bool explained = !unaided;
  for (const DateOrder order : {DateOrder::day_first, DateOrder::month_first}) {
    const auto time = Time::try_parse(text, order);
    if (!time) continue;
    explained = explained || time == unaided;
    // An offset from UTC can take a time out of the years that have four digits.
    const std::string shown = time->to_string();
    if (!shown.starts_with("-0001-") && !shown.starts_with("10000-")) {
      expect(Time::try_parse(shown) == time);
    }
  }
  expect(explained);
  return unaided.has_value();
}

/// The text before and after the first bar.
inline std::pair<std::string_view, std::string_view> halves(std::string_view text) {
  const std::size_t bar = std::min(text.find('|'), text.size());
  return {text.substr(0, bar), text.substr(std::min(bar + 1, text.size()))};
}

/// A format, and a text in it. What is read can be written, and more text is never overlooked.
inline bool time_formats(std::string_view text) {
  const std::string_view value = halves(text).second;
  const auto pattern = attempt([&] { return TimePattern{halves(text).first}; });
  const auto instant = pattern ? pattern->read(value) : std::nullopt;
  if (!instant) return false;
  if (const auto time = Time::of(*instant)) expect(!time->to_string().empty());
  expect(!pattern->read(join({value, "~"})));
  return true;
}

/// Each period begins after the one before, however far out.
inline bool periods(std::string_view text) {
  const Counting counting = counting_of_periods(text);
  if (!counting.is_period()) return false;
  const auto start = [&](std::int64_t ordinal) {
    return Time{ordinal, {.counting = counting}}.as_date();
  };
  expect(start(0).has_value());
  const std::int64_t ordinal =
      static_cast<std::int64_t>(hash_bytes(text)) >> (1 + (text.size() * 7 % 63));
  if (const auto [one, next] = std::pair{start(ordinal), start(ordinal + 1)}; one && next)
    expect(*one < *next);
  return true;
}

/// It does not matter where the pieces end, and only blanks change.
inline bool aligned_columns(std::string_view text) {
  const std::string whole = SpaceCollapser{}(text);
  SpaceCollapser collapse;
  std::string pieces;
  for (const char& c : text) pieces += collapse({&c, 1});
  const auto solid = [](std::string any) {
    std::erase_if(any, [](char c) { return c == ' ' || c == '\t'; });
    return any;
  };
  expect(pieces == whole && SpaceCollapser{}(whole) == whole &&
         solid(whole) == solid(std::string{text}));
  return true;
}

/// A pattern, and a path. No folder above a file that it takes is passed over.
inline bool patterns(std::string_view text) {
  const auto [wildcards, path] = halves(text);
  const PathPattern pattern{wildcards};
  expect(!is_hidden(folder_of(path)) || is_hidden(path));
  expect(is_sidecar(path) == is_sidecar(name_of(path)));
  if (!pattern.matches(path)) return false;
  for (std::size_t end = 0; end < path.size(); ++end)
    expect(pattern.matches(folder_of(path.substr(0, end))));
  return true;
}

/// What is to be replayed is enough by itself.
inline bool delta_names(std::string_view text) {
  std::vector<std::string> names = parts_of(text);
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  const auto replay = attempt([&] { return delta_replay(names, "a"); });
  if (replay) expect(delta_replay(*replay, "a") == *replay);
  return replay.has_value();
}

inline bool keys(std::string_view text) {
  const std::string bare = bare_key(text);
  expect(bare_key(bare) == bare && bare_key(join({" ", text})) == bare);
  expect(parse_boolean(text) == parse_boolean(lowered(text)));
  return true;
}

/// Swapping points and commas, and the decimal mark with them, changes nothing.
inline bool numbers(std::string_view text) {
  std::string swapped{text};
  for (char& c : swapped) {
    if (c == '.' || c == ',') c = c == '.' ? ',' : '.';
  }
  const auto number = parse_localized_number(text, '.');
  if (!number || std::isnan(*number)) return false;
  expect(parse_localized_number(swapped, ',') == number && implied_decimal_mark(text) != ',');
  return true;
}

inline bool filters(std::string_view text) {
  const auto spell = [](const std::vector<Comparison>& comparisons) {
    const auto in_quotes = [](const std::string& term) {
      std::string doubled;
      for (const char c : term) doubled.append(c == '\'' ? 2 : 1, c);
      return "'" + doubled + "'";
    };
    std::vector<std::string> each;
    each.reserve(comparisons.size());
    for (const Comparison& c : comparisons) {
      each.push_back(join({in_quotes(c.column), c.op.spelling, in_quotes(c.value)}));
    }
    return listed(each, " and ");
  };
  const auto comparisons = attempt([&] { return parse_where(text); });
  if (comparisons) expect(spell(parse_where(spell(*comparisons))) == spell(*comparisons));
  return comparisons.has_value();
}

inline bool partitions(std::string_view text) {
  const auto escaped = [](const std::string& plain) {
    constexpr std::string_view hex = "0123456789ABCDEF";
    std::string out;
    for (const char c : plain) {
      const auto byte = static_cast<unsigned char>(c);
      out += {'%', hex[byte / 16], hex[byte % 16]};
    }
    return out;
  };
  const std::vector<Partition> found = parse_partitions(text);
  std::string path;
  for (const auto& [column, value] : found) {
    path += escaped(column) + "=" + (value ? escaped(*value) : "__HIVE_DEFAULT_PARTITION__") + "/";
  }
  expect(parse_partitions(path + "a=b.parquet") == found);
  return !found.empty();
}

/// The bytes as a whole file, and then as sections under a trailer that vouches for them, since
/// chance would never get past the checksum.
inline bool cache_headers(std::string_view text) {
  const auto sections_of = [](std::string_view file) {
    const auto sections = read_directory(length(file), 7, [&](Index at, std::span<std::byte> out) {
      expect(at >= 0 && at + length(out) <= length(file));
      if (!out.empty()) std::memcpy(out.data(), file.data() + at, out.size());
    });
    for (const Section& section : sections.value_or(std::vector<Section>{})) {
      expect(section.offset >= 0 && section.size >= 0 &&
             section.offset + section.size <= length(file));
    }
    return sections;
  };
  sections_of(text);
  std::vector<Section> sections(text.size() / 2 / sizeof(Section));
  const auto directory = as_writable_bytes(std::span{sections});
  std::ranges::copy(as_bytes(std::span{text}).last(directory.size()), directory.begin());
  const auto trailer = std::bit_cast<std::array<char, sizeof(Trailer)>>(Trailer::of(sections, 7));
  const auto read = sections_of(std::string{text}.append(trailer.data(), trailer.size()));
  expect(!read || *read == sections);
  return read.has_value();
}

/// Any archive passes once it is sealed, and no longer once a bit has changed or its end is gone.
inline bool checkpoint_headers(std::string_view text) {
  const auto passes = [](std::string_view bytes) {
    return attempt([&] { return check_seal(bytes, "a"), true; }).has_value();
  };
  const std::string_view archive = text.substr(0, text.size() - seal_size);
  expect(!passes(text) || text.ends_with(seal_of(archive)) || text.ends_with(seal_of(archive, 1)));
  if (text.size() < 2) return false;
  std::string file = sealed(std::string{text});
  const std::size_t place = hash_bytes(text) % file.size();
  expect(passes(file) && !passes(file.substr(0, file.size() - 1 - (place % seal_size))));
  file[place] = static_cast<char>(file[place] ^ (1 << (text.size() % 7)));
  expect(!passes(file));
  return true;
}

inline bool snapshots(std::string_view text) {
  const auto snapshot = attempt([&] { return Snapshot::parse(text); });
  if (!snapshot) return false;
  expect(Snapshot::parse(snapshot->to_string()).files == snapshot->files);
  expect(!attempt([&] { return Snapshot::parse(text.substr(0, hash_bytes(text) % text.size())); }));
  return true;
}

inline bool vocabularies(std::string_view text) {
  const auto vocabulary = attempt([&] { return Vocabulary::parse(text); });
  if (!vocabulary) return false;
  expect(Vocabulary::parse(vocabulary->to_string()).to_string() == vocabulary->to_string());
  expect(!attempt([&] { return Vocabulary::parse(text.substr(0, text.size() - 1)); }));
  return true;
}

inline bool positions(std::string_view text) {
  const auto position = attempt([&] { return Position::parse(text); });
  if (position) expect(Position::parse(position->to_string()) == *position);
  return position.has_value();
}

inline bool mix_schedules(std::string_view text) {
  const auto schedule = attempt([&] { return MixSchedule::parse(std::string{text}); });
  expect(!schedule ||
         MixSchedule::parse(schedule->to_string()).to_string() == schedule->to_string());
  return schedule.has_value();
}

inline bool braces(std::string_view text) {
  if (std::ranges::count_if(text, is_digit) > 8 || text.size() > 40) return false;  // Too slow
  const auto paths = attempt([&] { return expand_braces(text); });
  expect(!paths || !paths->empty());
  expect(text.contains('{') || paths == std::vector{std::string{text}});
  return paths.has_value();
}

/// Tabs part the members, each with its type, its name, `|` and its data. After `~` come a place
/// and the bytes to write over the first header there. Blocks that are cut at the samples' starts
/// have them all.
inline bool tar_archives(std::string_view text) {
  const std::string_view damage = text.substr(std::min(text.find('~'), text.size()));
  std::string bytes;
  for (const auto part : std::views::split(text.substr(0, text.find('~')), '\t')) {
    const std::string_view line{part.begin(), part.end()};
    const std::size_t bar = line.find('|');
    if (bar > 0 && bar < line.size())
      bytes += tar_member(line.substr(1, bar - 1), line.substr(bar + 1), line[0]);
  }
  bytes += tar_end();
  if (damage.size() > 2) {  // The checksum is made right again, so that the damage is parsed.
    damage.substr(2).copy(&bytes[2 * std::size_t{static_cast<unsigned char>(damage[1])}], 32);
    bytes.replace(148, 8, 8, ' ');
    unsigned sum = std::accumulate(bytes.begin(), bytes.begin() + 512, 0U,
                                   [](unsigned all, unsigned char byte) { return all + byte; });
    for (std::size_t at = 154; at-- > 148; sum /= 8) bytes[at] = static_cast<char>('0' + (sum % 8));
  }
  std::vector<std::size_t> starts;
  const auto add = [&](Index start) { starts.push_back(to_size(start)); };
  attempt([&] { return TarBlock<>{{text, {}}, "a", 0}.size(); });
  if (!attempt([&] { return TarBlock<>::for_each_start(bytes, "a", add); })) return false;
  const TarBlock<> whole{{bytes, {}}, "a", 0};
  starts.push_back(bytes.size());
  for (std::size_t i = 0; i < whole.size(); ++i) {
    const TarBlock<> one{
        {std::string_view{bytes}.substr(starts[i], starts[i + 1] - starts[i]), {}}, "a", 0};
    expect(one.size() == 1 && one[0] == whole[i]);
  }
  return true;
}

struct Parser {
  std::string_view name;
  bool (*check)(std::string_view);
  std::vector<std::string> examples;  ///< Where the search for a fault begins.
};

inline std::vector<Parser> all() {
  return {
      {"spans", spans, {"90s", "1.5h", "7 d", "15min", "3", "9007199254740993ns", "1mo", "2y"}},
      {"mix-schedules",
       mix_schedules,
       {"0 20 7 1 :a%20b 30 15 8 60 1 2 3 9 20 60 :c 0 0 1 5 0 1 0 5"}},
      {"braces", braces, {"a-{08..11}.tar", "{a,b}/{1..3}", "{x}"}},
      {"tar-archives",
       tar_archives,
       {"0a.jpg|1\t0a.cls|2\t5d/|\t0d/b.jpg|", "Lx|long.name\t0a|b~>0000007",
        "xp|12 path=a.b\n9 size=1\n\t0c|d"}},
      {"sizes", sizes, {"256M", "1.5GiB", "4096", "10241 kb", "2T"}},
      {"dates",
       dates,
       {"2024-02-29", "2024-03-01T09:30:00.123456789+05:30", "13/01/2024 9:30 PM", "1.3.2024",
        "March 1, 2024", "01-Mar-24", "2024-03", "-1.5e3", "0000-01-01 00:00Z",
        "-1 days +23:00:00.5", "2 days"}},
      {"time-formats",
       time_formats,
       {"%m/%Y|11/2023", "%d%m%Y|1022024", "%YQ%q|2023Q4", "%G-W%V-%u|2020-W53-7", "%Y %j|2024 366",
        "%s|1700000000", "%F %I:%M:%S.%f %p %z|2024-03-01 1:02:03.25 PM -0700"}},
      {"periods", periods, {"M", "Q-NOV", "Y-DEC", "W-WED", "15min", "D", "ns"}},
      {"aligned-columns", aligned_columns, {"  a \t b  \r\n \"c  \"\" d\"  e\"f  g\n"}},
      {"patterns", patterns, {"**/*.parquet|a/_b=1/c.parquet", "m=[12]/**/x?|m=1/a/x1/README.md"}},
      {"delta-names",
       delta_names,
       {"00000000000000000000.json/00000000000000000001.json/_last_checkpoint",
        "00000000000000000007.checkpoint.parquet/00000000000000000008.json",
        "00000000000000000002.checkpoint.0000000001.0000000002.parquet/"
        "00000000000000000002.checkpoint.0000000002.0000000002.parquet"}},
      {"keys", keys, {"007.50", " NYC\xC2\xA0", "-0", "+1.", "Yes"}},
      {"numbers", numbers, {"-1,234.5", "1 000", "+.5e-3", "true", "1'234'567", "-0"}},
      {"filters", filters, {"day >= 2024-03-01 and city != 'New York'", R"(`a b`<>"it""s")"}},
      {"partitions", partitions, {"a=1/b=x%3Ay/c.parquet", "id=__HIVE_DEFAULT_PARTITION__/id=%/f"}},
      {"cache-headers", cache_headers, {std::string(96, '\0'), std::string(40, '\1') + "ddpcache"}},
      {"checkpoint-headers", checkpoint_headers, {sealed("PK an archive"), "PK"}},
      {"snapshots",
       snapshots,
       {"ddpstream-snapshot-1\n18446744073709551615 d=1/a b%25%0A.parquet\n7 b.csv\nend"}},
      {"vocabularies",
       vocabularies,
       {"ddpstream-vocabulary-1\ncolumn a b\n= 7\n= %C3%A9%0A\nlabel 2 0.5 y\nkey 1 3e-9 k\nend",
        "ddpstream-vocabulary-2\ncolumn a\n= b\nhashed 50 user\nend"}},
      {"positions",
       positions,
       {"ddpstream-position-1 3 512 8 -1 -1 -1 -1 -1",
        "ddpstream-position-2 3 512 8 -1 -1 -1 -1 -1; data=a%3Bb; stages=Take 1; end"}},
  };
}

}  // namespace properties
