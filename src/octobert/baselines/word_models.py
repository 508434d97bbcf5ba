"""The models that predict words and no boxes: w/o O, text-only, and a released RoBERTa."""

import torch
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM

from octobert.core.hub import load_transformer
from octobert.core.settings import ModelSettings
from octobert.inputs.batches import Batch
from octobert.model.additions.box_embedding import BoxEmbedding
from octobert.model.base import Model
from octobert.model.heads import Output, WordHead
from octobert.model.image_encoder import ImageEncoder
from octobert.model.joint_sequence import concatenate
from octobert.model.layers import padding_bias, stack
from octobert.model.text_encoder import TextEncoder, freeze_text


class FusionBERT(Model):
    """A cross-encoder with no object decoder: the ablation w/o O, or with no image, text-only."""

    def __init__(self, settings: ModelSettings, vocabulary: Tensor | None = None) -> None:
        super().__init__(settings)
        if settings.sees:
            self.image_encoder = ImageEncoder(settings)
        self.embed_box = (
            BoxEmbedding(settings.width) if settings.sees and settings.anchored else None
        )
        self.text_encoder = TextEncoder(settings, vocabulary)
        self.cross_encoder = stack(settings, settings.encoder_layers, decoder=False)
        self.cross_norm = nn.LayerNorm(settings.width) if settings.pre_norm else nn.Identity()
        self.word_head = WordHead(settings.width, vocabulary, self.text_encoder.token_ids)

    def forward(self, batch: Batch) -> Output:
        text = self.text_encoder(batch)
        if self.settings.sees:
            patches = self.image_encoder(batch.images).for_captions(batch.image_of)
            if self.embed_box is not None:
                patches = self.embed_box.add_to(patches)
            joint = concatenate(patches, text, batch.attention_mask)
            states, positions, bias = joint.states, joint.positions, joint.bias
        else:
            states, positions, bias = text, None, padding_bias(batch.attention_mask)
        for layer in self.cross_encoder:
            states = layer(states, positions, bias)
        hidden = torch.flatten(states[:, -text.shape[1] :], 0, 1)[batch.masked_positions]
        return Output.words_only(self.word_head.logits(self.cross_norm(hidden)), batch.ids)


class LanguageModel(Model):
    """A released RoBERTa with its own head, which we apply only at the masked positions."""

    def __init__(self, settings: ModelSettings, vocabulary: Tensor | None = None) -> None:
        super().__init__(settings)
        text = settings.text
        released = load_transformer(text.name, text.pretrained, text.layers, AutoModelForMaskedLM)
        self.text_encoder = nn.ModuleDict({"roberta": freeze_text(released.base_model, text)})
        self.word_head = WordHead(1, None, released.config.vocab_size)
        head = released.lm_head
        self.word_head.hidden = nn.Sequential(head.dense, nn.GELU(), head.layer_norm)
        self.word_head.output = head.decoder  # tied to the embeddings

    def forward(self, batch: Batch) -> Output:
        roberta, bias = self.text_encoder.roberta, padding_bias(batch.attention_mask)

        def at_masks(states: Tensor) -> Tensor:
            return states.flatten(0, 1)[batch.masked_positions]

        if not roberta.encoder.layer:
            hidden = at_masks(roberta(batch.ids, attention_mask=bias).last_hidden_state)
        else:  # after the last attention, tokens are independent, so only the masks are kept
            with roberta.encoder.layer[-1].attention.register_forward_hook(
                lambda _, __, outputs: (at_masks(outputs[0])[None], *outputs[1:])
            ):
                hidden = roberta(batch.ids, attention_mask=bias).last_hidden_state[0]
        return Output.words_only(self.word_head.logits(hidden), batch.ids)
