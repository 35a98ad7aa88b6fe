"""TRL's GRPOTrainer, fed with our episodes."""

import tempfile

import torch
from datasets import Dataset
from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

from naive_grpo import padded


def trl_trainer(model, tokenizer_folder, settings):
    on_gpu = model.device.type == "cuda"
    config = GRPOConfig(
        output_dir=tempfile.mkdtemp(),
        use_cpu=not on_gpu,
        bf16=on_gpu,
        report_to=[],
        loss_type="grpo",
        beta=0.0,
        epsilon=settings.clip_low,
        epsilon_high=settings.clip_high,
        temperature=settings.temperature,
        learning_rate=settings.learning_rate,
        num_generations=2,
        per_device_train_batch_size=2,
    )
    trainer = GRPOTrainer(
        model=model,
        args=config,
        reward_funcs=lambda completions, **_: [0.0] * len(completions),
        train_dataset=Dataset.from_dict({"prompt": ["unused"] * 8}),
        processing_class=AutoTokenizer.from_pretrained(tokenizer_folder),
    )
    trainer.current_gradient_accumulation_steps = 1
    trainer.model.train()
    return trainer


def trl_batch(episodes, advantages, device="cpu"):
    """As TRL lays out episodes with tool calls: all after the first prompt is the completion."""
    segments = [episode.segments[0] for episode in episodes]
    ids, real, trained, old = padded(segments)
    start = min(segment.trained[0] for segment in segments)
    batch = {
        "prompt_ids": ids[:, :start],
        "prompt_mask": real[:, :start],
        "completion_ids": ids[:, start:],
        "completion_mask": real[:, start:],
        "tool_mask": trained[:, start - 1 :].long(),
        "old_per_token_logps": old[:, start - 1 :],
        "advantages": torch.tensor(advantages, dtype=torch.float32),
        "num_items_in_batch": trained.sum(),
    }
    return {name: tensor.to(device) for name, tensor in batch.items()}
