"""The README of an exported model."""

from typing import Any

from snakelm.dna.models.objective import Objective
from snakelm.dna.settings import EncodeRun

KINDS = {
    "classification": "gives a sequence one class of",
    "regression": "predicts, in the task's own units,",
    "multilabel": "gives a sequence a probability for each of",
}
TUNINGS = {
    "full": "fine-tuned",
    "lora": "tuned with LoRA, which is merged",
    "probe": "frozen, under a linear probe",
}


def _code(text: object) -> str:
    """Users' names stay text."""
    escaped = (c if c.isalnum() or c in " -./+" else f"&#{ord(c)};" for c in str(text))
    return f"<code>{''.join(escaped)}</code>"


def _limits(reading: EncodeRun, takes_bases: bool) -> list[str]:
    notes = [f"It reads {reading.max_tokens} tokens; `truncation=True` cuts a longer sequence."]
    if not takes_bases:
        notes.append(f"Give it overlapping {reading.kmer}-mers, with spaces between them.")
    if reading.long_sequences == "windows":
        notes.append("The scores above are with logits averaged over windows of a long sequence.")
    if reading.both_strands:
        notes.append("The scores above are with logits averaged over both strands.")
    return notes


def model_card(
    result: dict[str, Any], origin: str, reading: EncodeRun, has_code: bool, takes_bases: bool
) -> str:
    settings, summary, attempt = result["settings"], result["summary"], result["attempts"][-1]
    objective = Objective.of(summary["task_check"])
    names = [name.removeprefix("test_") for name in summary if name.startswith("test_")]
    rows = [f"| {n} | {summary[f'dev_{n}']:.4g} | {summary[f'test_{n}']:.4g} |" for n in names]
    tuning = settings.get("tuning") or ("lora" if settings.get("lora") else "full")
    trust = ", trust_remote_code=True" * has_code
    pair = '{"text": "ACGTACGT", "text_pair": "TTGACA"}'
    example = pair if summary["task_check"]["sequences_per_row"] == 2 else '"ACGTACGT"'
    lines = [
        *("---", "library_name: transformers", "pipeline_tag: text-classification"),
        *("tags: [dna, snakelm]", "---", "", f"# A DNA model for {_code(settings['task'])}", ""),
        f"It {KINDS[objective.kind]} {', '.join(map(_code, objective.classes))}.",
        "",
        f"It is {_code(origin)}, {TUNINGS[tuning]}: snakelm's run {_code(result['label'])}, of "
        f"{attempt['started'][:10]}. It was chosen by {objective.metric} on dev.",
        *("", "| Score | Dev | Test |", "|---|---|---|", *rows, "", "```python"),
        "from transformers import pipeline",
        "",
        f'predict = pipeline("text-classification", PATH, truncation=True, top_k=None{trust})',
        f"predict({example})",
        *("```", "", *_limits(reading, takes_bases), ""),
    ]
    return "\n".join(lines)
