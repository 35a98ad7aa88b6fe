"""A model of HyenaDNA's kind, as a hub folder has it: a tokenizer in Python, and no mask."""

import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput, SequenceClassifierOutput

TOKENS = ["[SEP]", "[PAD]", "[UNK]", *"ACGTN"]


class LetterTokenizer(transformers.PreTrainedTokenizer):
    model_input_names = ["input_ids"]  # noqa: RUF012
    vocab_size = len(TOKENS)

    def __init__(self, **given):
        roles = {"sep_token": "[SEP]", "pad_token": "[PAD]", "unk_token": "[UNK]"}
        super().__init__(**roles | given)

    def get_vocab(self):
        return {token: number for number, token in enumerate(TOKENS)}

    def _tokenize(self, text):
        return list(text)

    def _convert_token_to_id(self, token):
        return self.get_vocab().get(token, 2)

    def _convert_id_to_token(self, index):
        return TOKENS[index]

    def build_inputs_with_special_tokens(self, first, second=None):
        return [*first, 0]

    def save_vocabulary(self, *_, **__):
        return ()


class FilterConfig(transformers.PreTrainedConfig):
    model_type = "filter"


class Filter(transformers.PreTrainedModel):
    config_class, base_model_prefix = FilterConfig, "body"

    def __init__(self, config):
        super().__init__(config)
        self.table, self.filter = torch.nn.Embedding(8, 16), torch.nn.Conv1d(16, 64, 7, padding=3)
        self.post_init()

    def forward(self, input_ids, return_dict=None):
        return BaseModelOutput(self.filter(self.table(input_ids).mT * 50).mT.relu() ** 2)


class FilterClassifier(transformers.PreTrainedModel):
    config_class, base_model_prefix = FilterConfig, "body"

    def __init__(self, config):
        super().__init__(config)
        self.body, self.score = Filter(config), torch.nn.Linear(64, config.num_labels, bias=False)
        self.post_init()

    def forward(self, input_ids):
        return SequenceClassifierOutput(logits=self.score(self.body(input_ids)[0].amax(1)))
