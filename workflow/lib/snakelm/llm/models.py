"""Load a causal language model: with our attention where its layers are known, else as it is."""

import inspect
from pathlib import Path
from typing import Any

import torch

from snakelm.errors import InputError, SnakelmError
from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.hf import transformers

# Decoders with plain causal attention and a plain linear output head.
FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
ATTENTION = "snakelm"
# What any other model's forward pass has to take.
ARGUMENTS = {"position_ids", "cache", "logits_to_keep"}


def _attend(module: Any, query: Any, key: Any, value: Any, _mask: Any, **more: Any) -> Any:
    """Hand attention to the `layout` argument of the model call, which knows who sees whom."""
    return more["layout"].attend(module, query, key, value), None


transformers.AttentionInterface.register(ATTENTION, _attend)


def shares_prefixes(config: Any) -> bool:
    return config.model_type in FAMILIES and not getattr(config, "sliding_window", None)


def usable_config(folder: Path) -> Any:
    """The model's config, if it can be trained and sampled from here."""
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (ValueError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(folder, f"is not a model whose code transformers has: {cause}") from None
    model = transformers.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
    if not model or config.is_encoder_decoder or not getattr(config, "is_decoder", True):
        raise InputError(folder, f"is a {config.model_type} model, and not a decoder of text")
    lacking = ARGUMENTS - inspect.signature(model.forward).parameters.keys()
    if lacking and not shares_prefixes(config):
        cause = f"whose forward pass takes no {', '.join(sorted(lacking))}"
        raise InputError(folder, f"is a {config.model_type} model, {cause}")
    if getattr(config, "quantization_config", None):
        raise InputError(folder, "is quantised; name the model that it was made from")
    return config


def load_causal_lm(folder: Path, dtype: torch.dtype = torch.float32) -> Any:
    config, attention = usable_config(folder), None
    if shares_prefixes(config):
        attention = ATTENTION
    elif getattr(config.get_text_config(), "attn_logit_softcapping", None):
        # torch's fused attention would leave the cap out, and vLLM applies it.
        attention = "eager"
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, attn_implementation=attention
    )


def load_tokenizer(folder: Path) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if not tokenizer.chat_template:
        raise InputError(folder, "has no chat template; use an instruction-tuned model")
    return tokenizer


def check_policy(folder: Path, context: int, engine: str) -> ChatFormat:
    """Refuse now what a job would refuse after its wait in the queue."""
    positions = getattr(usable_config(folder).get_text_config(), "max_position_embeddings", context)
    if engine == "vllm" and positions < context:
        raise InputError(folder, f"has {positions} positions; lower `context` from {context}")
    tokenizer = load_tokenizer(folder)
    try:
        return ChatFormat(tokenizer)
    except SnakelmError as error:
        raise InputError(folder, str(error)) from None
