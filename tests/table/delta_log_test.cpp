#include "parsers/delta_log.hpp"

#include "parsers/mutations.hpp"

TEST_CASE("delta: the log keeps its properties on 5,000 seeded mutations of its examples") {
  check_mutations(properties::delta_parser());
}
