import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from snakelm.collab.grading.choice_grader import grade_choice
from snakelm.collab.inputs.problems import choose_problems, read_problems
from snakelm.collab.inputs.profiles import generate_profile, mean_overlap, read_profiles
from snakelm.collab.settings import PROMPT_FIELDS
from snakelm.errors import InputError
from snakelm.runtime.files import write_jsonl
from snakelm.runtime.prompts import read_prompts

CHOICES = {
    "logiqa": {"query": "Q? (A)red (B)blue", "choices": ["(A)red", "(B)blue"], "gold": [1]},
    "mmlu": {"question": "Q?", "choices": ["red", "blue"], "answer": 1},
    "medqa": {"question": "Q?", "options": {"A": "red", "B": "blue"}, "answer": "blue"},
}


@pytest.mark.parametrize("name", CHOICES)
def test_multiple_choice_takes_the_label_or_the_text(tmp_path, name):
    pq.write_table(pa.Table.from_pylist([CHOICES[name]]), tmp_path / "test.parquet")
    (problem,) = read_problems(name, tmp_path)
    wrong, right = problem.details
    drafts = [
        f"The answer is ({right}).",
        "Blue",
        f"{right}. blue",
        wrong,
        f"{wrong} or {right}",
        f"{wrong}. blue",
    ]
    assert "red" in problem.text
    assert [grade_choice(problem, d).status for d in drafts] == ["correct"] * 3 + ["wrong"] + [
        "undecided"
    ] * 2


def test_own_problems_as_editors_save_them(tmp_path):
    file = tmp_path / "own.jsonl"
    file.write_bytes(
        b'\xef\xbb\xbf{"Problem": "1+1", "Answer": 2}\r\n\r\n'
        b'{"problem": "Why?", "solution": "So."}\r\n'
    )
    assert [(p.kind, p.reference) for p in read_problems("own", file)] == [
        ("math", "2"),
        ("open", "So."),
    ]
    file.write_text('{"problem": "a", "answer": 0}\n\n{"problem": "b"}\n')
    with pytest.raises(
        InputError, match=r"own\.jsonl, line 3: needs text in `answer` or `solution`"
    ):
        list(read_problems("own", file))


def test_generated_profiles_differ_and_read_back(tmp_path):
    write_jsonl(tmp_path / "users.jsonl", (generate_profile(number, 43) for number in range(50)))
    profiles = list(read_profiles(tmp_path / "users.jsonl"))
    assert {len(profile.preferences) for profile in profiles} == {43}
    assert mean_overlap(profiles) < 0.3
    write_jsonl(tmp_path / "users.jsonl", [generate_profile(1, 3)] * 2)
    with pytest.raises(InputError, match="line 2: repeats the id"):
        list(read_profiles(tmp_path / "users.jsonl"))


def test_both_published_profile_formats(shared):
    folder = shared / "data/collab/profiles"
    assert [
        len(p.preferences) for p in read_profiles(folder / "multisessioncollab_user_profiles.json")
    ] == [3] * 100
    assert [
        len(p.preferences) for p in read_profiles(folder / "complex_profile_example.jsonl")
    ] == [43]


def test_the_sample_is_multisessioncollabs(shared):
    problems = list(read_problems("math-500", shared / "data/collab/math/math500.jsonl"))
    evaluation = choose_problems(problems, 20, [])
    for chosen, name in (
        (evaluation, "test"),
        (choose_problems(problems, 20, evaluation), "train"),
    ):
        cached = shared / f"data/collab/cached_samples/math-500_{name}set_size20_seed42.json"
        assert [problem.text for problem in chosen] == [
            row["problem"] for row in json.loads(cached.read_text())
        ]


def test_every_cached_sample_reads(shared):
    for file in (shared / "data/collab/cached_samples").iterdir():
        name = file.name.partition("_")[0]
        assert [p.kind for p in read_problems(name, file)] == [
            "math" if "math" in name else "choice"
        ] * 20


@pytest.mark.parametrize(
    ("record", "kind", "reference"),
    [
        (
            {"choices": {"text": ["red", "blue"], "label": ["A", "B"]}, "answerKey": "B"},
            "choice",
            "blue",
        ),
        (
            {"choices": {"text": ["red", "blue"], "label": ["1", "2"]}, "answer": "2"},
            "choice",
            "blue",
        ),
        (
            {
                "choices": [{"text": "red", "label": "A"}, {"text": "blue", "label": "B"}],
                "answer": 1,
            },
            "choice",
            "blue",
        ),
        ({"choices": ["red", "green", "blue"], "answer": "C"}, "choice", "blue"),
        ({"options": ["red", "blue"], "answer": "(b)"}, "choice", "blue"),
        ({"choices": ["red", "green", "blue"], "answer": 2.0}, "choice", "blue"),
        ({"choices": ["1", "0"], "answer": 0}, "choice", "1"),
        ({"choices": None, "answer": 2.0}, "math", "2"),
        ({"choices": [], "answer": 0}, "math", "0"),
        ({"answer": "2 + 3 = <<2+3=5>>5\n#### 5"}, "math", "5"),
        ({"answer": None, "solution": r"So \boxed{7}."}, "math", "7"),
        ({"answer": r"It is $\boxed{7}$, as 3 + 4 shows."}, "math", "7"),
        ({"answer": "", "solution": "Because."}, "open", "Because."),
    ],
)
def test_problems_as_other_datasets_write_them(tmp_path, record, kind, reference):
    write_jsonl(tmp_path / "own.jsonl", [{"question": "Q?", "id": "mine-1"} | record])
    (problem,) = read_problems("own", tmp_path / "own.jsonl")
    assert (problem.id, problem.kind, problem.reference) == ("mine-1", kind, reference)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (
            {"choices": ["red", "blue"], "answer": 2},
            "its answer '2' is not one of its options: 0, 1",
        ),
        ({"choices": ["C", "Go", "Rust"], "answer": "C"}, "one option's label and another's text"),
        ({"choices": "red, blue", "answer": 0}, "its options must be a list"),
    ],
)
def test_an_unclear_choice_is_refused(tmp_path, record, cause):
    write_jsonl(tmp_path / "own.jsonl", [{"question": "Q?"} | record])
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        list(read_problems("own", tmp_path / "own.jsonl"))


@pytest.mark.parametrize("name", ["agent.md", "agent", "agent.txt.txt", "agnet.txt", "agents.md"])
def test_a_misnamed_prompt_is_refused(tmp_path, name):
    for file in ("README.md", "Greeting.TXT"):
        (tmp_path / file).write_text("Hello")
    assert read_prompts("collab", str(tmp_path), PROMPT_FIELDS)["greeting"] == "Hello"
    (tmp_path / name).write_text("Be brief.")
    with pytest.raises(InputError, match=f"{name}: is not a prompt of collab"):
        read_prompts("collab", str(tmp_path), PROMPT_FIELDS)
