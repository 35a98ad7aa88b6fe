"""A linear head on the mean of an encoder's hidden states, which transformers has no class for.

This file is copied into the model's folder, and so imports nothing of snakelm's.
"""

import inspect
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput


def takes_mask(model: nn.Module) -> bool:
    return "attention_mask" in inspect.signature(model.forward).parameters


def mean_state(encoder: Any, ids: Tensor, mask: Tensor | None = None) -> Tensor:
    mask = torch.ones_like(ids) if mask is None else mask
    states = encoder(input_ids=ids, **{"attention_mask": mask} if takes_mask(encoder) else {})[0]
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class MeanPooledConfig(PreTrainedConfig):
    model_type = "mean-pooled"


class MeanPooled(PreTrainedModel):
    config_class = MeanPooledConfig
    base_model_prefix = "encoder"

    def __init__(self, config: MeanPooledConfig, encoder: Any, width: int) -> None:
        super().__init__(config)
        self.encoder, self.head = encoder, nn.Linear(width, config.num_labels)

    @classmethod
    def from_pretrained(cls, folder: Any, *_: Any, **__: Any) -> "MeanPooled":
        config, head = (
            MeanPooledConfig.from_pretrained(folder),
            load_file(Path(folder, "head.safetensors")),
        )
        encoder = AutoModel.from_pretrained(
            Path(folder, "encoder"), dtype=torch.float32, trust_remote_code=config.encoder_has_code
        )
        model = cls(config, encoder, head["weight"].shape[1])
        model.head.load_state_dict(head)
        return model.eval()

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> Any:
        state = mean_state(self.encoder, input_ids, attention_mask)
        return SequenceClassifierOutput(logits=self.head(state))
