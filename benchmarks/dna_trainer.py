"""One run the original's way: transformers.Trainer, with each split padded to its longest row.

python dna_trainer.py MODEL TASK_FOLDER SEED EPOCHS LEARNING_RATE DEVICE
"""

import csv
import json
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import transformers
from sklearn.metrics import matthews_corrcoef


def read(file):
    with file.open(newline="") as stream:
        separator = "\t" if "\t" in stream.readline() else ","
        return list(csv.reader(stream, delimiter=separator))


class Clock(transformers.TrainerCallback):
    """From the first step to the end of the last evaluation."""

    def on_train_begin(self, *_, **__):
        self.began = perf_counter()

    def on_train_end(self, *_, **__):
        self.seconds = perf_counter() - self.began


def fine_tune(model_folder, task, seed, epochs, rate, device, best_epoch=True):
    """Without `best_epoch` nothing is saved, and the last epoch is tested."""
    tables = {split: read(Path(task, f"{split}.csv")) for split in ("train", "dev", "test")}
    classes = sorted({label for _, label in tables["train"]})
    tokenizer, data = transformers.AutoTokenizer.from_pretrained(model_folder), {}
    for split, rows in tables.items():
        ids = tokenizer(
            [row[0].upper() for row in rows],
            return_tensors="pt",
            padding="longest",
            max_length=200,
            truncation=True,
        )["input_ids"]
        data[split] = [
            {
                "input_ids": own,
                "attention_mask": own != tokenizer.pad_token_id,
                "labels": classes.index(label),
            }
            for own, (_, label) in zip(ids, rows, strict=True)
        ]
    transformers.set_seed(int(seed))
    with tempfile.TemporaryDirectory() as scratch:
        options = transformers.TrainingArguments(
            scratch,
            per_device_train_batch_size=128,
            per_device_eval_batch_size=128,
            learning_rate=float(rate),
            num_train_epochs=int(epochs),
            warmup_steps=30,
            weight_decay=0.01,
            seed=int(seed),
            use_cpu=device == "cpu",
            bf16=device == "cuda",
            eval_strategy="epoch",
            save_strategy="best" if best_epoch else "no",
            save_only_model=True,
            metric_for_best_model="mcc",
            load_best_model_at_end=best_epoch,
            report_to=[],
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            transformers.AutoModelForSequenceClassification.from_pretrained(
                model_folder, num_labels=len(classes)
            ),
            options,
            callbacks=[clock := Clock()],
            train_dataset=data["train"],
            eval_dataset=data["dev"],
            compute_metrics=lambda found: {
                "mcc": matthews_corrcoef(found.label_ids, found.predictions.argmax(1))
            },
        )
        trainer.train()
        return {
            "test_mcc": trainer.evaluate(data["test"])["eval_mcc"],
            "steps": trainer.state.global_step,
            "seconds": clock.seconds,
        }


if __name__ == "__main__":
    print(json.dumps(fine_tune(*sys.argv[1:])))
