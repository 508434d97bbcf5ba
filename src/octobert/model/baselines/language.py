"""The text-only baseline: a released RoBERTa with its own word head."""

from torch import Tensor, nn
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
    """It computes what transformers' own class does, but ends only where a token is hidden."""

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
        roberta, bias = self.text_encoder.roberta, padding_bias(batch.is_token)

        def at_hidden(states: Tensor) -> Tensor:
            return states.flatten(0, 1)[batch.hidden]

        if not roberta.encoder.layer:
            hidden = at_hidden(roberta(batch.ids, attention_mask=bias).last_hidden_state)
        else:  # after the last attention no token reads another, so the rest can be dropped
            with roberta.encoder.layer[-1].attention.register_forward_hook(
                lambda _, __, read: (at_hidden(read[0])[None], *read[1:])
            ):
                hidden = roberta(batch.ids, attention_mask=bias).last_hidden_state[0]
        return words_only(self.word_head(hidden), batch.ids)
