"""Load a causal language model for code that brings its own attention."""

from pathlib import Path
from typing import Any

import torch

from snakelm.errors import InputError
from snakelm.llm.hf import transformers

# Decoders with plain causal attention and a plain linear output head.
FAMILIES = ("llama", "qwen2", "qwen3")
ATTENTION = "snakelm"


def _attend(module: Any, query: Any, key: Any, value: Any, _mask: Any, **more: Any) -> Any:
    """Hand attention to the `layout` argument of the model call, which knows who sees whom."""
    return more["layout"].attend(module, query, key, value), None


transformers.AttentionInterface.register(ATTENTION, _attend)


def load_causal_lm(folder: Path, dtype: torch.dtype = torch.float32) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder)
    if config.model_type not in FAMILIES or getattr(config, "use_sliding_window", False):
        cause = f"training and the embedded engine take {', '.join(FAMILIES)} with full attention"
        raise InputError(folder, f"is a {config.model_type} model; {cause}")
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, attn_implementation=ATTENTION
    )


def load_tokenizer(folder: Path) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if not tokenizer.chat_template:
        raise InputError(folder, "has no chat template; use an instruction-tuned model")
    return tokenizer
