"""Pipelines that would duplicate or lose data do not compile, and the first error says the fix."""

import subprocess

import pytest
from tools import CXX, ROOT, run

PRELUDE = "#include <ddpstream/ddpstream.hpp>\n#include <generator>\n#include <list>\n"
PROGRAM = """
using namespace ddpstream;
struct Row { int user, day; };
using Views = std::vector<std::string_view>;
Views words(const std::string& line);
std::string_view first_word(const std::string& line);
std::string copy(std::string_view word);
int count(std::string_view word);
std::string_view name(int number);
std::generator<int> generate_ids();
extern std::generator<int> generator;
std::vector<Row> load(const std::string& path);
void train(std::vector<Row>& rows, std::list<Row>& stream, std::vector<std::string>& lines,
           std::list<std::string>& text) {
  %s
}
"""
USE = "{ auto pipeline = %s; for (auto& step : pipeline.epoch(0)) (void)step; }"
GROUP = "GroupBy{&Row::user}.order_by(&Row::day)"
BY_KEY = "RankShard{ByKey{&Row::user}}"
EXPAND = "FlatMap{[](Row row) { return std::vector{row}; }}"

SCRAMBLED = "Move the shuffle after SlidingWindow"
SKIP = "Map{copy}.skip<std::exception>()"
MISTAKES = {
    f"lines | {SKIP} | Bucket{{}} | Replicated{{}}": "Add Materialize after the Map that skips",
    f"text | {SKIP} | RankShard<>{{}}": "ahead of the Map that skips",
    f"lines | {SKIP} | RankShard<>{{}}": "Add Batch",
    "rows | Shuffle{1} | SlidingWindow<3>{} | Replicated{}": SCRAMBLED,
    "rows | Shuffle{1} | GroupBy{&Row::user} | SlidingWindow<3>{} | Replicated{}": SCRAMBLED,
    "stream | ShuffleBuffer{1, 9} | Take{99} | SlidingWindow<3>{} | Replicated{}": SCRAMBLED,
    "rows | Shuffle{1} | GroupBy{&Row::user} | FlatMap{std::identity{}}"
    " | SlidingWindow<3>{} | Replicated{}": SCRAMBLED,
    "rows | Shuffle{1} | Batch{4}": "Add RankShard to the pipeline, or Replicated",
    "stream | WorkerShard<2>{} | Batch{4}": "Add RankShard",
    "rows | RankShard<>{} | RankShard<>{}": "Keep only one of them",
    f"stream | {BY_KEY} | RankShard<>{{}}": "Keep only one of them",
    "rows | RankShard<>{} | Replicated{}": "Keep only one of them",
    "rows | RankShard<>{} | WorkerShard<2>{} | WorkerShard<2>{}": "Keep only one of them",
    f"rows | RankShard<>{{}} | {GROUP}": "Move RankShard and WorkerShard after GroupBy",
    f"stream | RankShard<>{{}} | {GROUP}": "or add WholeGroups",
    f"rows | WorkerShard<2>{{}} | {GROUP} | RankShard<>{{}}": "and WorkerShard after GroupBy",
    f"stream | {BY_KEY} | WorkerShard<2>{{}} | {GROUP}": "Move RankShard and WorkerShard after",
    "rows | RankShard<>{} | SlidingWindow<3>{}": "Move RankShard and WorkerShard after it",
    f"stream | {BY_KEY} | SlidingWindow<3>{{}}": "Only with GroupBy can they come first",
    f"rows | {GROUP} | RankShard<>{{}} | SlidingWindow<3>{{}}": "WorkerShard after it",
    f"rows | WholeGroups{{}} | {EXPAND} | RankShard<>{{}} | {GROUP}": "after GroupBy",
    f"rows | WholeGroups{{}} | RankShard<>{{}} | {EXPAND} | WorkerShard<2>{{}} | {GROUP}": (
        "after GroupBy"
    ),
    "stream | WorkerShard<2>{} | RankShard<>{}": "Move RankShard ahead of WorkerShard",
    "generator | RankShard<>{}": "Pass it with std::move, or pass its coroutine to from_factory",
    "from_factory(generate_ids()) | RankShard<>{}": "Pass the function, not the range",
    "stream | RankShard<Contiguous>{}": "Use another policy",
    "stream | Shuffle{1} | RankShard<>{}": "Use ShuffleBuffer",
    "rows | SplitByKey{0.2, &Row::user} | RankShard<>{}": "Add .train() or .valid()",
    "rows | RankShard<>{}; for (auto& step : pipeline) (void)step": "Loop over pipeline.epoch(e)",
    "rows | Batch{4} | RankShard<>{}": "Move it ahead of Batch",
    f"rows | {GROUP} | SplitByTime{{3}}.train() | RankShard<>{{}}": "Move it after SlidingWindow",
    "stream | Bucket{&Row::day} | RankShard<>{}": "Move Filter, FlatMap and ShuffleBuffer after",
    "Mix{rows | RankShard<>{}, rows} | RankShard<>{}": "WorkerShard and Batch after it",
    "Mix{rows, lines} | RankShard<>{}": "Map them to one type",
    "lines | Pack{8} | RankShard<>{}": "Map each text to its tokens",
    "rows | RankShard<>{} | ToArrays{}": "Put Batch ahead of it",
    "lines | Replicated{} | Batch{2} | ToArrays{} | Normalize{{}}": "the samples of a table",
    "rows | RankShard<>{} | Batch{2} | ToArrays{}": "no rule turns this type into arrays",
}

DANGLING = "Return values that own their data"
WARNINGS = {
    "lines | FlatMap{words} | Replicated{} | Batch{4}": DANGLING,
    "lines | FlatMap{words} | ShuffleBuffer{1, 9} | Map{copy}": DANGLING,
    "lines | FlatMap{words} | SlidingWindow<2>{}": DANGLING,
    "lines | Replicated{} | WorkerShard<2>{} | FlatMap{words}": DANGLING,
    "text | Map{first_word}": DANGLING,
}


@pytest.fixture(scope="module")
def compile_pipeline(tmp_path_factory):
    """The library is a system one, as in a guest's build, which hides the warnings within it."""
    prelude = tmp_path_factory.mktemp("prelude") / "prelude.hpp"
    prelude.write_text(PRELUDE)
    compiler = [CXX, "-std=c++23", f"-isystem{ROOT}/include"]
    run(*compiler, prelude, "-o", f"{prelude}.gch")
    command = [*compiler, "-fsyntax-only", "-include", prelude, "-xc++", "-"]

    def compile_all(*pipelines):
        text = PROGRAM % "".join(USE % pipeline for pipeline in pipelines)
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)

    return compile_all


@pytest.mark.parametrize("pipeline", MISTAKES)
def test_a_mistake_states_its_fix(pipeline, compile_pipeline):
    result = compile_pipeline(pipeline)
    assert result.returncode != 0
    lines = result.stderr.splitlines()
    assert MISTAKES[pipeline] in next(line for line in lines if "error:" in line)
    assert len(lines) < 45


@pytest.mark.parametrize("pipeline", WARNINGS)
def test_a_likely_mistake_warns_and_states_its_fix(pipeline, compile_pipeline):
    shard = "" if "Replicated" in pipeline else " | RankShard<>{}"
    result = compile_pipeline(pipeline + shard)
    assert result.returncode == 0, result.stderr
    [warning] = [line for line in result.stderr.splitlines() if "warning:" in line]
    assert WARNINGS[pipeline] in warning


def test_the_fixes_compile_without_a_word(compile_pipeline):
    pipelines = [
        "rows | Replicated{} | Batch{4}",
        "std::move(generator) | Replicated{}",
        "from_factory(generate_ids) | Replicated{}",
        f"stream | {BY_KEY} | {GROUP} | SlidingWindow<3>{{}}",
        f"stream | WholeGroups{{}} | RankShard<>{{}} | {GROUP} | SlidingWindow<3>{{}}",
        f"rows | Shuffle{{1}} | {GROUP} | SlidingWindow<3>{{}} | Replicated{{}}",
        "rows | GroupBy{&Row::user} | Shuffle{1} | SlidingWindow<3>{} | Replicated{}",
        "lines | Shuffle{1} | FlatMap{load} | SlidingWindow<3>{} | Replicated{}",
        "lines | FlatMap{words} | Map{copy} | Replicated{} | Batch{4}",
        "lines | FlatMap{words} | Map{count} | Map{name} | Replicated{} | Batch{4}",
        "lines | Map{first_word} | Replicated{} | Batch{4}",
    ]
    result = compile_pipeline(*pipelines)
    assert (result.returncode, result.stderr) == (0, "")
