"""The dna study in words, tables and a figure."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from snakelm.report.findings import PAIRED_COLUMNS, Shown, panels, verdict, with_interval

_MCC = {"dev_mcc": "Dev MCC", "test_mcc": "Test MCC"}
_NAMED = {"task": "Task", "model": "Model"}
SHOWN = {
    "models": Shown(
        "Each model over all tasks. The lead is on dev, with tasks, seeds and rows redrawn",
        {"model": "Model"} | _MCC | {"chosen_share": "Leads alone (%)", "tied_share": "Ties (%)"},
        folded=False,
    ),
    "summary": Shown(
        "Each task and model, at the learning rate chosen on dev, with 95% intervals",
        _NAMED
        | {"learning_rate": "Learning rate"}
        | _MCC
        | {"kmer_test_mcc": "k-mer baseline", "length_test_mcc": "Length baseline"}
        | {"selected": "Chosen", "best_run": "Best seed's model"},
        folded=False,
    ),
    "comparisons": Shown(
        "Paired differences, with 95% intervals",
        _NAMED
        | {"against": "Against", "difference": "Gain in test MCC", "unit": "Counted over"}
        | PAIRED_COLUMNS,
    ),
    "data_checks": Shown(
        "Each task as each model reads it",
        _NAMED
        | {"train_rows": "Train rows", "test_rows": "Test rows"}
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


def answer(models: pd.DataFrame, summary: pd.DataFrame, pairs: pd.DataFrame) -> str:
    best = models[models.selected].iloc[0]
    score = f"mean test MCC over {best.tasks} tasks is {best.test_mcc:.3f}"
    if best.tasks == 1:
        own = summary[summary.model == best.model].iloc[0]
        interval = with_interval(own.test_mcc, own.test_mcc_low, own.test_mcc_high, ".3f")
        score = f"test MCC on {own.task} is {interval}"
    if len(models) == 1:
        return f"{best.model} is the only model. Its {score}."
    overall = pairs.drop_duplicates(["model", "against"])
    compared = verdict(best.model, overall, "model", ".3f", " in test MCC", 1)
    return f"{best.model} does best on dev, and its {score}. {compared}"


def _listed(names: pd.Series, most: int = 8) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:most]) + f" and {len(unique) - most} more" * (len(unique) > most)


def warnings(runs: pd.DataFrame, summary: pd.DataFrame, checks: pd.DataFrame) -> Iterator[str]:
    """`runs` are those at the chosen rates."""
    tasks, chosen = checks.drop_duplicates("task"), summary[summary.selected]
    leaks = tasks.task + " (" + tasks.test_rows_in_train.astype(str) + " of "
    leaks += tasks.test_rows.astype(str) + ")"
    imbalance = tasks.train_class_counts.map(lambda counts: max(counts) > 5 * min(counts))
    concerns = {
        "Test sequences, or their reverse complements, are also in train": leaks[
            tasks.test_rows_in_train > 0
        ],
        "These runs collapsed, and predict one class for every test row": (
            runs.task + " " + runs.model + " seed " + runs.seed.astype(str)
        )[runs.predicts_one_class],
        "The chosen model is not clearly better than chance on": chosen.task[
            ~(chosen.test_mcc_low > 0)
        ],
        "One class is over five times as common as another in": tasks.task[imbalance],
        "A tenth of train serves as dev in": tasks.task[tasks.dev_cut_from_train],
        "Only the size of the tokenizer could be checked for": checks.model[
            ~checks.tokenizer_verified
        ],
    }
    for column, name in (("kmer_dev_mcc", "k-mer"), ("length_dev_mcc", "length")):
        if column in chosen:
            beaten = chosen.task[chosen[column] >= chosen.dev_mcc]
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
        (dots,) = axes.plot(own.test_mcc, heights, "o", markersize=4, label=model)
        axes.hlines(heights, own.test_mcc_low, own.test_mcc_high, dots.get_color())
    for column, name, marker in (
        ("kmer_test_mcc", "k-mer", "x"),
        ("length_test_mcc", "length", "+"),
    ):
        if column in summary:
            style = {"color": "0.35", "label": f"{name} baseline"}
            axes.plot(summary[column], summary.task.map(places), marker, **style)
    axes.set_yticks(list(places.values()), list(places))
    axes.set(xlabel="test MCC", ylim=(len(places) - 0.5, -0.5))
    return figure
