"""The text-only baseline: a released RoBERTa with its own word head."""

from torch import nn
from transformers import AutoModelForMaskedLM

from octobert.data.batches import Batch
from octobert.hub import load_transformer
from octobert.model.base import Model
from octobert.model.heads import WordHead
from octobert.model.inputs import freeze_text
from octobert.model.layers import padding_bias
from octobert.model.output import Output, words_only
from octobert.settings import ModelSettings


class LanguageModel(Model):
    """It computes what transformers' own class does, but logits only where a token is hidden."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        text = settings.text
        released = load_transformer(text.name, text.pretrained, text.layers, AutoModelForMaskedLM)
        self.text_encoder = nn.ModuleDict({"roberta": freeze_text(released.base_model, text)})
        self.word_head = WordHead(1, None, released.config.vocab_size)
        head = released.lm_head
        self.word_head.hidden = nn.Sequential(head.dense, nn.GELU(), head.layer_norm)
        self.word_head.output = head.decoder  # tied to the embeddings

    def forward(self, batch: Batch) -> Output:
        encoded = self.text_encoder.roberta(batch.ids, attention_mask=padding_bias(batch.is_token))
        hidden = encoded.last_hidden_state.flatten(0, 1)[batch.hidden]
        return words_only(self.word_head(hidden), batch.ids)
