"""A task's selected model, on raw sequences."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from snakelm.dna.data.tasks import BATCH_ROWS
from snakelm.dna.models.classifier import load_classifier, outputs_of
from snakelm.dna.models.objective import Objective
from snakelm.dna.settings import DESCRIPTION, EncodeRun
from snakelm.dna.tokens.tokenizer import DnaTokenizer
from snakelm.dna.tokens.views import encode_rows
from snakelm.runtime.files import read_json
from snakelm.train.ranks import Ranks


class Predictor:
    def __init__(self, folder: Path, ranks: Ranks) -> None:
        described = read_json(folder / DESCRIPTION)
        self.task, self.origin = described["task"], described["run"]
        self.objective, self._ranks = Objective.of(self.task), ranks
        self._reading = EncodeRun(**described["reading"])
        self._tokenizer = DnaTokenizer(folder, self._reading)
        model = load_classifier(folder, self.task, self._reading.trust_remote_code)
        self._model = model.to(ranks.device)

    def outputs(self, columns: Sequence[Sequence[str]]) -> tuple[np.ndarray, list[bool]]:
        """Each row's logits or measurements, and whether it was cut."""
        parts, cut = [], []
        for at in range(0, len(columns[0]), BATCH_ROWS):
            batch = [column[at : at + BATCH_ROWS] for column in columns]
            rows, short = encode_rows(
                self._tokenizer, batch, np.zeros(len(batch[0])), self._reading
            )
            parts.append(outputs_of(self._model, rows, self._ranks))
            cut += short
        return np.concatenate(parts).astype(float), cut
