import json
import os
import shutil
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pebble import ProcessPool

from scripted_server import Script, Server, cast, write_study
from snakelm.collab.grading import sandbox as sandboxing
from snakelm.collab.grading.code_grader import (
    canonical_program,
    extract_code,
    grade_code,
    with_tests,
)
from snakelm.collab.grading.latex import boxes, repair
from snakelm.collab.grading.math_grader import grade_answer, grade_math, in_worker
from snakelm.collab.grading.sandbox import run_tests
from snakelm.collab.inputs.problems import read_problems
from snakelm.collab.inputs.sample import Problem
from support import lines_of, rows_of, run_all, snakemake, tiny

fractions = st.fractions(-50, 50, max_denominator=30)
WORDINGS = ["{}", "{}.", "${}$", r"\[ \boxed{{{}}} \]"]
TESTS = "import unittest\nclass TestCases(unittest.TestCase):\n    def test(self):\n        {}"


@pytest.mark.reference
def test_rules_decide_no_grading_case_wrongly(shared):
    cases = lines_of(shared / "reference/collab/math_grading_cases.jsonl")
    counts = Counter((grade_math(c["gold"], c["draft"]).status, c["correct"]) for c in cases)
    print(counts)
    assert counts["correct", False] == counts["wrong", True] == 0 < counts["correct", True]


@pytest.mark.reference
def test_each_math_500_answer_equals_itself_and_its_neighbour_only_if_it_is_the_same(shared):
    answers = [row["answer"] for row in lines_of(shared / "data/collab/math/math500.jsonl")]
    for gold, other in zip(answers, answers[1:] + answers[:1], strict=True):
        assert grade_math(gold, rf"$\boxed{{{gold}}}$").status == "correct", gold
        same = gold.removeprefix("x=") == other.removeprefix("x=")
        assert (grade_answer(gold, other).status == "correct") == same, (gold, other)


@pytest.mark.reference
def test_canonical_programs_pass_and_empty_ones_fail(shared, sandbox):
    tasks = list(read_problems("bigcodebench", shared / "data/collab/bigcodebench"))

    def statuses(task):
        programs = (
            canonical_program(task),
            with_tests(task, ""),
            with_tests(task, "import sys\nsys.exit(0)"),
        )
        return [run_tests(program, sandbox).status for program in programs]

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(statuses, tasks)) == [["passed", "failed", "failed"]] * len(tasks)
    code = tasks[0].details["code_prompt"] + tasks[0].details["canonical_solution"]
    assert (
        grade_code(tasks[0], f"Here:\n```python\n{code}\n```\nEnjoy.", sandbox).status == "correct"
    )


@given(fractions, fractions, st.sampled_from(WORDINGS))
def test_a_fraction_is_correct_exactly_if_it_is_equal(gold, other, wording):
    latex = rf"\frac{{{gold.numerator}}}{{{gold.denominator}}}"
    assert grade_math(latex, wording.format(gold)).status == "correct"
    assert (grade_math(latex, wording.format(other)).status == "correct") == (gold == other)
    assert grade_math(latex, rf"\boxed{{{gold + Fraction(1, 10**12)}}}").status == "wrong"


@pytest.mark.parametrize(
    "draft",
    [
        "Not 12.",
        "At least 12",
        "12 or 13",
        "12!",
        "x^2 = 12",
        "Answer: 12\nOr maybe 4",
        r"\boxed{12}. Wait, 13.",
        "12 is wrong",
        "The answer is 12. Upon reflection it is 5.",
        "Answer: 12 (or possibly 8)",
        "12. That's the radius; the diameter is 24.",
        r"I first wrote \boxed{12}, now I believe 5.",
        r"The assistant said \boxed{12}.",
        r"-\boxed{12}",
        r"\frac{\boxed{12}}{5}",
        r"\boxed{12}^2",
        "It is not\n\\boxed{12}",
        "I doubt it is 12",
        "There are 12 more cases",
        "The answer is 12. That is false.",
        "12?",
        "12 m",
        "12%",
    ],
)
def test_a_number_that_is_not_the_answer_is_not_accepted(draft):
    assert grade_math("12", draft).status != "correct"


# Each line is a gold answer and an extracted one.
DIFFERENT = r"""
12 | 1 2
5 | 2(3)
12 | 12:30
12 | 12_8
12 | 12\text{ million}
12 | 12 m
12\text{ cm} | 12\text{ m}
3R^2 | 3r^2
(1,2) | 1,2
(1,2) | (2,1)
(2,1) | [2,1]
[1,5) | [1,5]
0.3 | 0.\overline{3}
\pi | 3.14159265358979
13 | 12=13
12 | x^2=12
12 | \pm 12
12 | 12\%
x=5 | y=5
0 | 10^{-50}
\sqrt2 | \sqrt2+10^{-20}
120 | 5!!
y=2x | 2x
"""
EQUAL = r"""
6 | 2(3)
1,-2 | -2,1
1\pm\sqrt2 | 1+\sqrt2, 1-\sqrt2
[1,5) | 1 <= x < 5
x=5 | 5
y=2x+5 | y=5+2x
30^\circ | 30
\$18.90 | 18.9
10,\!080 | 10080
\frac{270}7\text{ degrees} | 270/7
137 \frac{1}{2} | 137.5
\frac14 | 25\%
(0,9) \cup (9,36) | (9,36)\cup(0,9)
\frac{\sqrt6}{3} | sqrt(2/3)
2\times10^{5} | 2e5
\begin{pmatrix} 1/5 \\ -18/5 \end{pmatrix} | [[0.2], [-3.6]]
"""


@pytest.mark.parametrize(("pairs", "status"), [(DIFFERENT, "wrong"), (EQUAL, "correct")], ids="ab")
def test_answers_that_a_parser_could_confuse(pairs, status):
    lines = pairs.strip().splitlines()
    assert [line for line in lines if grade_answer(*line.split(" | ")).status != status] == []


@pytest.mark.parametrize(
    ("draft", "found", "status"),
    [
        (
            "So it comes to {n}, I think.",
            {"quote": "comes to {n}", "final_answer": "{n}"},
            "correct",
        ),
        (r"-\boxed{{{n}}}", {"quote": "{n}", "final_answer": "-{n}"}, "wrong"),
        ("I doubt it is {n}", {"quote": "", "final_answer": ""}, "wrong"),
        ("I have no idea", {"quote": "It is {n}", "final_answer": "{n}"}, "wrong"),
    ],
)
def test_a_judge_extracts_the_answer_without_seeing_the_gold(tmp_path, draft, found, status):
    class Talkative(Script):
        def user(self, messages):
            return super().user(messages) | {"draft_answer": draft.format(n=7000001)}

        def reply(self, kind, messages):
            extracted = json.dumps({key: text.format(n=7000001) for key, text in found.items()})
            return extracted if kind == "extraction" else super().reply(kind, messages)

    with Server(Talkative()) as server:
        collab = write_study(tmp_path, 1, 1) | cast(server.url)
        collab |= {"methods": "vanilla", "n_profiles": 1, "n_sessions": 1}
        run_all(tiny(tmp_path / "r", "collab") | {"collab": collab})
    (grade,) = lines_of(tmp_path / "r/collab/runs/default/vanilla/seed0/grades.jsonl")
    assert (grade["status"], grade["grader"]) == (status, "judge")
    ((message,),) = (messages for kind, messages in server.requests if kind == "extraction")
    assert message["content"].count("7000001") == draft.count("{n}")


@pytest.mark.parametrize(
    ("body", "after", "status"),
    [
        ("return x + 1", "print(f(int(input())))", "correct"),
        ("return x + 1", "rows = open('data.csv').read()\nprint(f(rows))", "correct"),
        ("return x + 1", "def main():\n    exit(f(1))\nmain()", "correct"),
        ("return x + 1", ">>> f(1)\n2", "correct"),
        ("return x + STEP", "STEP = 1\nwhile f(0): pass", "correct"),
        ("return x", "f(1)", "wrong"),
        ("while True: pass", "", "wrong"),
    ],
)
def test_example_calls_do_no_harm_and_an_endless_loop_is_wrong(sandbox, body, after, status):
    details = {"code_prompt": "def f(x):\n", "entry_point": "f"}
    task = Problem("d", "1", "code", "", "", details | {"test": TESTS.format("assert f(1) == 2")})
    draft = f"```python\ndef f(x):\n    {body}\n\n{after}\n```"
    assert grade_code(task, draft, sandbox.model_copy(update={"seconds": 2})).status == status


@given(
    st.lists(
        st.sampled_from(
            [r"\frac{1}{2}", r"\times ", r"\right)", r"\theta", r"\neq 3", r"\beta", " x"]
        )
    ).map("".join)
)
def test_latex_survives_a_model_that_does_not_escape_it(latex):
    assert boxes(repair(json.loads(f'"\\boxed{{{latex}}}"'))) == [latex.strip()]


def test_an_endless_comparison_is_killed_and_is_not_wrong():
    with ProcessPool(1) as pool:
        grade = in_worker(pool, 1, grade_math, "3", r"\boxed{9^{9^{9^{9}}}}")
        assert grade.status == "timeout"
        assert in_worker(pool, 30, grade_math, "3", "3").status == "correct"


def test_code_is_found_among_prose():
    function = "def f(x):\n\treturn x\n"
    assert extract_code(f"Use this:\n{function}\nIt's short.", "f").strip() == function.strip()
    draft = "```\nimport os\n```\n```py\ndef f(): bug\n```\n"
    draft += f"Fixed:\n```python\n{function}```\n```\nf(1)\n```"
    assert extract_code(draft, "f") == f"import os\n\n{function}"
    assert extract_code("I don't know", "f") is None


def test_the_sandbox_hides_the_network_the_environment_and_files(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_SECRET", "1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        checks = [
            f"import socket; assert socket.socket().connect_ex({listener.getsockname()})",
            "import os; assert 'TEST_SECRET' not in os.environ",
            f"import os; assert not os.path.exists({str(tmp_path)!r})",
            "import os; assert not os.access('/usr', os.W_OK); open('scratch', 'w')",
        ]
        assert [run_tests(TESTS.format(check), sandbox).status for check in checks] == [
            "passed"
        ] * 4


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        ("while True: pass", "timeout", "over 2 s"),
        ("bytearray(2**31)", "failed", "MemoryError"),
        (
            "import os; os.system('sleep 9 & ' * 30 + 'wait')",
            "failed",
            "processes",
        ),
        ("open('big', 'wb').truncate(2**31)", "failed", "File too large"),
        ("import os; os._exit(0)", "failed", "ended before"),
        ("self.skipTest('')", "failed", "no test ran"),
    ],
)
def test_the_sandboxs_limits(sandbox, body, status, reason):
    outcome = run_tests(
        TESTS.format(body),
        sandbox.model_copy(update={"seconds": 2, "memory_gb": 1, "processes": 16}),
    )
    assert outcome.status == status and reason in outcome.reason


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_a_bubblewrap_without_size_works_and_writing_is_bounded(
    sandbox, tmp_path, monkeypatch, folder
):
    old = tmp_path / "bwrap"
    old.write_text(
        '#!/bin/sh\nfor one; do [ "$one" = --size ] && echo "bwrap: Unknown" && exit 1; done\n'
        f'exec {shutil.which("bwrap")} "$@"\n'
    )
    old.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(sandboxing, "_command", sandboxing._command.__wrapped__)
    monkeypatch.setattr(sandboxing, "SCRATCH_BYTES", 2**24)
    fill = "[open(f'%s/{n}', 'wb').write(bytes(2**20)) for n in range(%d)]; "
    fill += "import time; time.sleep(%d)"
    assert run_tests(TESTS.format(fill % (folder, 8, 1)), sandbox).status == "passed"
    assert "wrote more than" in run_tests(TESTS.format(fill % (folder, 40, 9)), sandbox).reason


def test_tasks_that_lack_their_libraries_stop_the_study_before_any_session(sandbox, tmp_path):
    task = {"code_prompt": "def f():\n", "entry_point": "f", "test": TESTS.format("f()")}
    task["canonical_solution"] = "    import not_installed"
    with Server() as server:
        collab = write_study(tmp_path, 2, 3) | cast(server.url)
        collab |= {"methods": "vanilla", "n_profiles": 2, "n_sessions": 3}
        rows = [task | {"instruct_prompt": f"What is {n} + 1?"} for n in range(3)]
        (tmp_path / "sums.jsonl").write_text("\n".join(map(json.dumps, rows)))
        status, output = snakemake(config={"results": str(tmp_path / "r"), "collab": collab})
    assert status == 1 and not server.requests
    assert "3 x ModuleNotFoundError" in output and "snakelm bigcodebench" in output


def test_a_task_whose_own_solution_fails_is_left_out_and_reported(sandbox, tmp_path):
    class Coder(Script):
        def user(self, messages):
            return super().user(messages) | {"draft_answer": "def f():\n    return 1"}

    task = {
        "code_prompt": "def f():\n",
        "entry_point": "f",
        "test": TESTS.format("assert f() == 1"),
    }
    solutions = ["    return 1", "    import not_installed"]
    rows = [
        task | {"instruct_prompt": f"What is {n} + 1?", "canonical_solution": s}
        for n, s in enumerate(solutions)
    ]
    with Server(Coder()) as server:
        collab = (
            write_study(tmp_path, 2, 2)
            | cast(server.url)
            | {"methods": "vanilla", "n_profiles": 2, "n_sessions": 2}
        )
        (tmp_path / "sums.jsonl").write_text("\n".join(map(json.dumps, rows)))
        run_all(
            {
                "results": str(tmp_path),
                "device": "cpu",
                "wandb": {"mode": "disabled"},
                "collab": collab,
            }
        )
    (row,) = rows_of(tmp_path / "collab/summary.csv")
    assert (row["planned"], row["excluded"], row["success"], row["success_counting_failures"]) == (
        "4",
        "2",
        "1",
        "1",
    )
    assert "sums/1 is left out" in (tmp_path / "report.html").read_text()
