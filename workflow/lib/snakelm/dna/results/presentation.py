"""The dna study in words, tables and a figure."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from snakelm.dna.models.objective import METRIC_NAMES
from snakelm.report.findings import PAIRED_COLUMNS, Shown, panels, verdict, with_interval

_SCORES = {"dev_score": "Dev score", "test_score": "Test score"}
_NAMED = {"task": "Task", "model": "Model"}
SHOWN = {
    "models": Shown(
        "Each model over all tasks. The lead is on dev, with tasks, seeds and rows redrawn",
        {"model": "Model"}
        | _SCORES
        | {"chosen_share": "Leads alone (%)", "tied_share": "Ties (%)"},
        folded=False,
    ),
    "summary": Shown(
        "Each task and model, at the learning rate chosen on dev, with 95% intervals",
        _NAMED
        | {"learning_rate": "Learning rate", "metric": "Score"}
        | _SCORES
        | {"kmer_test_score": "k-mer baseline", "length_test_score": "Length baseline"}
        | {"selected": "Chosen", "best_run": "Best seed's model"},
        folded=False,
    ),
    "comparisons": Shown(
        "Paired differences, with 95% intervals",
        _NAMED
        | {"against": "Against", "difference": "Gain in test score", "unit": "Counted over"}
        | PAIRED_COLUMNS,
    ),
    "data_checks": Shown(
        "Each task as each model reads it",
        _NAMED
        | {"kind": "Kind", "train_rows": "Train rows", "test_rows": "Test rows"}
        | {"test_rows_in_train": "Test rows also in train", "mean_tokens": "Tokens a row"}
        | {"truncated_share": "Rows cut short (%)", "unknown_share": "Unknown tokens (%)"},
    ),
}
ANALYSES = {
    "token_lengths": Shown(
        "Tokens by their length in bases, in each kind of region",
        {"model": "Model", "region": "Region"}
        | {size: f"{size} bases (%)" for size in ("1-2", "3-5", "6-8", "9+")},
    ),
    "length_distances": Shown(
        "How much the regions' token lengths differ",
        {"model": "Model", "region": "Region", "other": "Other region"}
        | {"distance": "Jensen-Shannon distance"},
    ),
    "token_phylop": Shown(
        "Conservation of the distinct tokens",
        {"model": "Model", "category": "Regions", "mean": "Mean phyloP", "median": "Median phyloP"}
        | {"percent_above_0": "Per cent above 0"},
    ),
    "enrichment": Shown(
        "Token enrichment over neutral introns",
        {"model": "Model", "region": "Region", "category": "Conservation"}
        | {"enrichment": "Mean log2 enrichment"},
    ),
    "bin_sizes": Shown(
        "Agreement of other bin sizes with the one used",
        {"bin_size": "Bin (bases)", "agreement": "Same category (%)", "kappa": "Cohen's kappa"},
    ),
    "motifs": Shown(
        "How motifs are tokenised",
        {"model": "Model"}
        | {"Perfect_Match_Rate": "Per cent as one token", "mean_tokens": "Tokens a motif"},
    ),
}
# Column of the data checks -> the share that is worth a warning, and what it is a share of.
WORRYING = {
    "truncated_share": (0.05, "rows are cut short"),
    "unknown_share": (0.01, "tokens are unknown"),
}
MUTAGENESIS_PANELS = 8
BASE_COLOURS = {"A": "tab:green", "C": "tab:blue", "G": "tab:orange", "T": "tab:red"}
LETTERED_BASES = 110


def score_name(summary: pd.DataFrame) -> str:
    metric, *others = summary.metric.unique()
    return "score" if others else METRIC_NAMES[metric]


def _against_baseline(summary: pd.DataFrame) -> str:
    if "kmer_test_score" not in summary:
        return ""
    best = summary.groupby("task", sort=False)[["test_score", "kmer_test_score"]].max()
    beaten = best[best.kmer_test_score >= best.test_score]
    if not len(beaten):
        return ""
    where = f" on {_listed(beaten.index)}" if len(best) > 1 else f", {best.iloc[0, 1]:.3f}"
    return f" No language model beats the k-mer baseline{where}."


def answer(models: pd.DataFrame, summary: pd.DataFrame, pairs: pd.DataFrame) -> str:
    best, name = models[models.selected].iloc[0], score_name(summary)
    score = f"mean test {name} over {best.tasks} tasks is {best.test_score:.3f}"
    if best.tasks == 1:
        own = summary[summary.model == best.model].iloc[0]
        interval = with_interval(own.test_score, own.test_score_low, own.test_score_high, ".3f")
        score = f"test {name} on {own.task} is {interval}"
    said = f"{best.model} is the only model. Its {score}."
    if len(models) > 1:
        overall = pairs.drop_duplicates(["model", "against"])
        compared = verdict(best.model, overall, "model", ".3f", f" in test {name}", 1)
        said = f"{best.model} does best on dev, and its {score}. {compared}"
    return said + _against_baseline(summary)


def _prevalence(tasks: pd.DataFrame) -> dict[str, float]:
    """The AUPRC of guessing."""
    rows = tasks[tasks.metric == "auprc"].itertuples()
    return {row.task: np.mean(row.test_class_counts) / row.test_rows for row in rows}


def _listed(names: pd.Series, most: int = 8) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:most]) + f" and {len(unique) - most} more" * (len(unique) > most)


def warnings(runs: pd.DataFrame, summary: pd.DataFrame, checks: pd.DataFrame) -> Iterator[str]:
    """`runs` are those at the chosen rates."""
    tasks, chosen = checks.drop_duplicates("task"), summary[summary.selected]
    leaks = tasks.task + " (" + tasks.test_rows_in_train.astype(str) + " of "
    leaks += tasks.test_rows.astype(str) + ")"
    classed = tasks[tasks.kind == "classification"]
    uneven = [max(own) > 5 * min(own) for own in classed.get("train_class_counts", ())]
    chance = (chosen.metric == "auroc") / 2 + chosen.task.map(_prevalence(tasks)).fillna(0)
    concerns = {
        "Test sequences, or their reverse complements, are also in train": leaks[
            tasks.test_rows_in_train > 0
        ],
        "These runs collapsed, and predict the same for every test row": (
            runs.task + " " + runs.model + " seed " + runs.seed.astype(str)
        )[runs.predicts_one_class],
        "The chosen model is not clearly better than chance on": chosen.task[
            ~(chosen.test_score_low > chance)
        ],
        "One class is over five times as common as another in": classed.task[
            np.array(uneven, bool)
        ],
        "Sequences that were in several groups are kept in one split only in": tasks.task[
            tasks.reindex(columns=["repeats_dropped"]).repeats_dropped > 0
        ],
        "A tenth of train serves as dev in": tasks.task[tasks.dev_cut_from_train],
        "Only the size of the tokenizer could be checked for": checks.model[
            ~checks.tokenizer_verified
        ],
    }
    for column, name in (("kmer_dev_score", "k-mer"), ("length_dev_score", "length")):
        if column in chosen:
            beaten = chosen.task[chosen[column] >= chosen.dev_score]
            concerns[f"No model beats the {name} baseline on dev in"] = beaten
    for column, (limit, what) in WORRYING.items():
        named = checks.task + " under " + checks.model + checks[column].map(" ({:.0%})".format)
        concerns[f"Many {what}"] = named[checks[column] > limit]
    yield from (f"{text}: {_listed(names)}." for text, names in concerns.items() if len(names))
    if runs.seed.nunique() == 1:
        yield "There is one seed, so the intervals leave out how much training varies."


def draw_tasks(summary: pd.DataFrame) -> Figure:
    places = {task: number for number, task in enumerate(summary.task.unique())}
    models = summary.groupby("model", sort=False)
    figure, (axes,) = panels(1, 1.2 + len(places) * (0.15 + 0.08 * len(models)))
    for number, (model, own) in enumerate(models):
        heights = own.task.map(places) + 0.6 * (number + 0.5) / len(models) - 0.3
        (dots,) = axes.plot(own.test_score, heights, "o", markersize=4, label=model)
        axes.hlines(heights, own.test_score_low, own.test_score_high, dots.get_color())
    for column, name, marker in (
        ("kmer_test_score", "k-mer", "x"),
        ("length_test_score", "length", "+"),
    ):
        if column in summary:
            style = {"color": "0.35", "label": f"{name} baseline"}
            axes.plot(summary[column], summary.task.map(places), marker, **style)
    axes.set_yticks(list(places.values()), list(places))
    axes.set(xlabel=f"test {score_name(summary)}", ylim=(len(places) - 0.5, -0.5))
    return figure


def draw_mutagenesis(bases: pd.DataFrame) -> Figure:
    """Each task's first sequence, then each one's second, as far as there is room."""
    keys = ["task", "test_row", "output"]
    listed = bases[keys].drop_duplicates()
    turns = listed.groupby("task").cumcount().sort_values(kind="stable")
    shown = listed.loc[turns.index[:MUTAGENESIS_PANELS].sort_values()]
    figure = Figure(figsize=(8, 0.5 + 1.25 * len(shown)), layout="constrained")
    column = figure.subplots(len(shown), squeeze=False)[:, 0]
    for axes, (key, own) in zip(column, shown.merge(bases).groupby(keys, sort=False), strict=True):
        for base, colour in BASE_COLOURS.items():
            at = own[own.base == base]
            axes.vlines(
                at.position, 0, at.score, colour, linewidth=min(6, 450 / len(own)), label=base
            )
        if len(own) <= LETTERED_BASES:
            axes.set_xticks(own.position, own.base, fontsize=6)
        axes.set_title("{}, test row {}, for {}".format(*key), loc="left", fontsize=9)
        axes.set(ylabel="fall", xlim=(0, len(own) + 1))
    return figure
