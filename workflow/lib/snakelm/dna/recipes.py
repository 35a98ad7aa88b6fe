"""What the config says of each dna rule's job. A method takes its rule's wildcards."""

from functools import cached_property
from pathlib import Path

from snakelm.dna.data.layout import FASTA_SUFFIXES
from snakelm.dna.settings import (
    AnalysisRun,
    CheckRun,
    CorpusRun,
    Dna,
    DnaModel,
    EncodeRun,
    Explaining,
    FinetuneRun,
    LabelRun,
    MergesRun,
    PretrainingRun,
    ProbeRun,
    Reading,
    SelectRun,
    StrataRun,
    TokenizerRun,
)
from snakelm.dna.task_list import TaskList
from snakelm.errors import SnakelmError
from snakelm.runtime.recipe import Run, Setup
from snakelm.runtime.settings import Listing, by_path_name, pick
from snakelm.runtime.sources import Source, is_local, short_name

Named = dict[str, Source]
ENDINGS = {"full": "", "lora": "+lora", "probe": "+probe"}


class DnaRecipes:
    def __init__(self, dna: Dna, setup: Setup) -> None:
        self.dna, self._sources, self._execution = dna, setup.sources, setup.execution
        self._list = TaskList(dna, setup.sources)
        self.tasks = by_path_name("dna.tasks", self._list.runs)
        self._names = by_path_name("dna.models", dna.models)
        self.models: dict[str, DnaModel] = {key: dna.models[n] for key, n in self._names.items()}
        ways = [
            (name, way) for name, own in self.models.items() for way in own.tuning or dna.tuning
        ]
        for name in self.models.keys() & {
            name + ENDINGS[way] for name, way in ways if ENDINGS[way]
        }:
            raise SnakelmError(f"dna.models.{name}: has the name of another model's tuning")
        # An arm is a model with a way of tuning it.
        self.tuned = {name + ENDINGS[way]: (name, way) for name, way in ways if way != "probe"}
        self.probed = [name for name, way in ways if way == "probe"]
        self.explained = list(self.tasks) * bool(dna.mutagenesis and dna.keep_models)
        self.labelled = by_path_name("dna.label", dna.label)
        # As a path spells it -> as it was typed.
        self.rates = {str(float(rate)): rate for rate in dna.learning_rates}
        for name, wanted in dna.label.items():
            if wanted.task not in self.tasks.values():
                allowed = ", ".join(self.tasks.values())
                raise SnakelmError(
                    f"dna.label.{name}.task: unknown task {wanted.task}; allowed: {allowed}"
                )

    @cached_property
    def _genome(self) -> Named:
        return self._list.genome()

    @cached_property
    def _scores(self) -> Named:
        files = enumerate(self.dna.phylop or ())
        return {f"scores:{n}": self._sources.of("dna.phylop", file) for n, file in files}

    @cached_property
    def _given(self) -> dict[str, Named]:
        """Each model's `model` and `tokenizer`, where the workflow does not make them."""
        given: dict[str, Named] = {}
        for name, model in self.models.items():
            key, own = f"dna.models.{self._names[name]}", given.setdefault(name, {})
            if model.checkpoint:
                checkpoint = self._sources.model(f"{key}.checkpoint", model.checkpoint)
                own |= {"model": checkpoint, "tokenizer": checkpoint}
            if model.tokenizer_file:
                own["tokenizer"] = self._sources.of(f"{key}.tokenizer_file", model.tokenizer_file)
        return given

    def _given_part(self, model: str, part: str) -> Named:
        return {part: self._given[model][part]} if part in self._given[model] else {}

    @property
    def analysed(self) -> list[str]:
        """Overlapping k-mers do not divide a sequence, so the analyses mean nothing for them."""
        return [name for name, model in self.models.items() if not model.kmer]

    @property
    def analysis_tables(self) -> list[str]:
        motifs, regions = self.dna.analyses.motifs, self.dna.analyses.regions
        wanted = {
            "motifs": motifs,
            "token_lengths": regions,
            "length_distances": len(regions) > 1,
            "token_phylop": self.dna.phylop,
            "bin_sizes": self.dna.phylop,
            "enrichment": self.dna.phylop and "intron" in regions,
        }
        return [name for name, asked in wanted.items() if asked and self.analysed]

    def stratify_genome(self) -> Run:
        settings = pick(StrataRun, self.dna.strata, chromosomes=self.dna.chromosomes)
        return Run("phylop", settings, self._genome | self._scores)

    def learn_merges(self, pool: str) -> Run:
        settings = pick(MergesRun, self.dna.merges, pool=pool, chromosomes=self.dna.chromosomes)
        return Run(pool, settings, self._genome)

    def build_tokenizer(self, model: str) -> Run:
        new, kmer = self.models[model].tokenizer, self.models[model].kmer
        assert new
        return Run(f"{new.kind}-{kmer or new.vocab_size}", pick(TokenizerRun, new, kmer=kmer))

    def build_corpus(self, model: str) -> Run:
        own = self.models[model]
        assert own.pretraining
        sizes = {"positions": own.pretraining.positions, "chromosomes": self.dna.chromosomes}
        sources = self._genome | self._given_part(model, "tokenizer")
        return Run("genome", pick(CorpusRun, own, **sizes), sources)

    def pretrain_encoder(self, model: str) -> Run:
        given = self.models[model].pretraining
        assert given
        settings = pick(PretrainingRun, given, pack_tokens=self._execution["pack_tokens"])
        return Run(self._names[model], settings, on_device=True, project="dna")

    def analyse_tokens(self) -> Run:
        dna, wanted = self.dna, self.dna.analyses
        sources = self._scores | {
            f"regions:{name}": self._sources.of(f"dna.analyses.regions.{name}", bed)
            for name, bed in wanted.regions.items()
        }
        sources |= self._genome if sources else {}
        if wanted.motifs:
            sources["motifs"] = self._sources.of("dna.analyses.motifs", wanted.motifs)
        for model in self.analysed:
            given = self._given_part(model, "tokenizer").values()
            sources |= {f"tokenizer:{model}": source for source in given}
        limits = {"chromosomes": dna.chromosomes, "max_bases": wanted.max_bases}
        return Run("tokenizers", pick(AnalysisRun, dna.strata, **limits), sources)

    def read_task(self, task: str) -> Run:
        name = self.tasks[task]
        return Run(name, self._list.runs[name], self._list.files_of(name))

    def check_tasks(self) -> Run:
        given = {name: own for name, own in self._given.items() if "model" in own}
        groups = {f"task{n}": self._list.files_of(task) for n, task in enumerate(self._list.runs)}
        groups |= {f"model-{name}": own for name, own in given.items()}
        labelling = {name: self.label_sequences(name).sources for name in self.labelled}
        groups["unlabelled"] = {name: own["file"] for name, own in labelling.items()}
        sources = {f"{g}:{name}": one for g, own in groups.items() for name, one in own.items()}
        sources |= self._genome if any("genome" in own for own in labelling.values()) else {}
        models = {"models": {name: self._encoding(name) for name in given}, "probed": self.probed}
        return Run("tasks", pick(CheckRun, self.dna, tasks=self._list.runs, **models), sources)

    def _encoding(self, model: str) -> EncodeRun:
        return pick(EncodeRun, self.dna, **self._reading(model).model_dump())

    def encode_task(self, task: str, model: str) -> Run:
        label = f"{self.tasks[task]}-{self._names[model]}"
        return Run(label, self._encoding(model), self._given[model])

    def _reading(self, model: str) -> Reading:
        return pick(Reading, self.models[model])

    def embed_task(self, task: str, model: str) -> Run:
        label = f"{self.tasks[task]}-{self._names[model]}"
        return Run(label, self._reading(model), self._given_part(model, "model"), on_device=True)

    def fit_probe(self, task: str, model: str) -> Run:
        axes = {"task": self.tasks[task], "model": self._names[model] + ENDINGS["probe"]}
        settings = pick(ProbeRun, self._reading(model), keep_models=self.dna.keep_models, **axes)
        label = f"{settings.task}-{settings.model}"
        return Run(label, settings, self._given_part(model, "model"), extras=("labels.json",))

    def finetune_encoder(self, task: str, arm: str, rate: str, seed: str) -> Run:
        model, tuning = self.tuned[arm]
        axes = {"task": self.tasks[task], "model": self._names[model] + ENDINGS[tuning]}
        fixed = self._reading(model).model_dump() | {
            "lora": self.dna.lora if tuning == "lora" else None
        }
        settings = pick(FinetuneRun, self.dna, learning_rate=rate, seed=seed, **axes, **fixed)
        flat_task, typed = settings.task.replace("/", "_"), self.rates.get(rate, rate)
        return Run(
            f"{settings.task}-{settings.model}-lr{settings.learning_rate:g}-seed{seed}",
            settings,
            self._given_part(model, "model"),
            on_device=True,
            extras=("labels.json", "metrics.jsonl", "results"),
            project="dna",
            title=f"hg38_{settings.model}_binary_{flat_task}_{typed}_seed{seed}",
        )

    def score_baselines(self, task: str) -> Run:
        return Run(self.tasks[task])

    def _sweep(self, **more: object) -> dict[str, object]:
        axes = {"models": list(self.tuned), "rates": list(self.rates), "seeds": self.dna.seeds}
        return axes | {"probed": self.probed} | more

    def _arms(self, model: str) -> list[str]:
        ways = self.models[model].tuning or self.dna.tuning
        return [self._names[model] + ENDINGS[way] for way in ways]

    def select_model(self, task: str) -> Run:
        readings, origins = {}, {}
        for model, own in self.models.items():
            origin = own.checkpoint or "a BERT that snakelm pre-trained"
            for name in self._arms(model):
                readings[name] = self._encoding(model)
                origins[name] = short_name(origin) if is_local(origin) else origin
        settings = SelectRun(runs=self._sweep(), readings=readings, origins=origins)
        return Run(self.tasks[task], settings, stored=False)

    def explain_model(self, task: str) -> Run:
        return Run(self.tasks[task], pick(Explaining, self.dna), on_device=True)

    def task_to_label(self, name: str) -> str:
        wanted = self.dna.label[self.labelled[name]].task
        return next(path_name for path_name, task in self.tasks.items() if task == wanted)

    def label_sequences(self, name: str) -> Run:
        wanted = self.dna.label[self.labelled[name]]
        file = self._sources.of(f"dna.label.{self.labelled[name]}.file", wanted.file)
        settings = pick(LabelRun, self.dna, task=wanted.task)
        is_fasta = FASTA_SUFFIXES.intersection(Path(wanted.file.lower()).suffixes)
        sources = {"file": file} | ({} if is_fasta else self._genome)
        return Run(self.labelled[name], settings, sources, on_device=True)

    def tabulate_dna(self) -> Run:
        others: dict[str, object] = {
            "baselines": self.dna.baselines,
            "analyses": self.analysis_tables,
        }
        others["arms"] = list(map(self._arms, self.models))
        listed = {
            "tasks": list(self.tasks),
            "labelled": list(self.labelled),
            "explained": self.explained,
        }
        return Run("dna", Listing(runs=self._sweep(**listed, **others)), stored=False)
