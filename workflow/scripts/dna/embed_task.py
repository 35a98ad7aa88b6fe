"""Each row's embedding by a frozen model: the mean of its last hidden states."""

import numpy as np

from snakelm.dna.data.layout import SPLITS
from snakelm.dna.data.rows import Rows
from snakelm.dna.data.tasks import BATCH_ROWS
from snakelm.dna.models.classifier import load_classifier, outputs_of
from snakelm.dna.settings import Reading
from snakelm.runtime.files import read_json
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.train.ranks import join_ranks


def embed_task(job: Job) -> Summary:
    run, tokens, folder = job.settings(Reading), job.inputs["tokens"], job.product("embeddings")
    task = read_json(tokens / "encoding.json")
    with join_ranks(job.device) as ranks:
        model = load_classifier(job.inputs["model"], task, run.trust_remote_code, pooled=True)
        model.to(ranks.device)
        for split in SPLITS:
            rows, parts = Rows.load(tokens / f"{split}.npz"), []
            for start in range(0, len(rows), BATCH_ROWS):
                batch = rows.take(np.arange(start, min(start + BATCH_ROWS, len(rows))))
                parts.append(outputs_of(model, batch, ranks, model.embeddings))
                job.progress(f"{split}: {start + len(batch):,} of {len(rows):,} rows")
            np.save(folder / f"{split}.npy", np.concatenate(parts))
            np.save(folder / f"{split}-labels.npy", rows.labels)
    return {"width": parts[0].shape[1]}


if __name__ == "__main__":
    run_stage(embed_task)
