"""OctoBERT, as the paper's Figure 4 draws it.

Shapes: I images, B captions, P image patches, T tokens, L object-decoder layers, Q object queries,
M masked tokens, V vocabulary, D width.
"""

from torch import Tensor, nn

from octobert.core.settings import ModelSettings, TrainingSettings
from octobert.data.records import Box
from octobert.inputs.batches import Batch
from octobert.model.additions.box_rules import box_scores
from octobert.model.additions.mixin import AdditionsMixin, decoder_class, encoder_class
from octobert.model.additions.voting import voted_boxes
from octobert.model.base import Model
from octobert.model.heads import ContrastiveHead, Output, PositionHead, WordHead
from octobert.model.image_encoder import ImagePatches
from octobert.model.joint_sequence import JointSequence, concatenate
from octobert.model.layers import Memory, padding_bias, stack
from octobert.model.losses import compute_losses
from octobert.model.selection import select_boxes, select_queries
from octobert.model.text_encoder import TextEncoder


class OctoBERT(AdditionsMixin, Model):
    """A masked language model that also locates the objects that a caption's words refer to.

    Args:
        settings: The sizes and switches. With `anchored` and `absence` both false, this is the
            paper's architecture, and nothing in `model/additions/` has any effect.
        vocabulary: The token ids that the language-modelling head can predict. By default, all.
    """

    def __init__(self, settings: ModelSettings, vocabulary: Tensor | None = None) -> None:
        super().__init__(settings)
        self.image_encoder = encoder_class(settings)(settings)
        self.text_encoder = TextEncoder(settings, vocabulary)
        one_way = settings.proposal_layers > 0  # not in the paper
        self.cross_encoder = stack(settings, settings.encoder_layers, decoder=one_way)
        # A post-norm stack ends in a LayerNorm already.
        self.cross_norm = nn.LayerNorm(settings.width) if settings.pre_norm else nn.Identity()
        self.object_decoder = decoder_class(settings)(settings)
        self.text_decoder = stack(settings, settings.text_layers, decoder=True)
        self.text_norm = nn.LayerNorm(settings.width)
        self.word_head = WordHead(settings.width, vocabulary, self.text_encoder.token_ids)
        self.position_head = PositionHead(settings)
        self.contrastive_head = ContrastiveHead(settings)
        self.build_additions(settings)

    def forward(self, batch: Batch) -> Output:
        """Predict the masked words, the objects' boxes, and which tokens name each object."""
        # Encode each modality alone. Captions that share an image share its encoding.
        images = self.image_encoder(batch.images)  # (I, P, D)
        tokens = self.text_encoder(batch)  # (B, T, D)
        patches = images.for_captions(batch.image_of)  # (B, P, D)

        # Fuse them, decode the objects, and then decode the text while attending to the objects.
        joint = self.encode(patches, tokens, batch.attention_mask)  # (B, P + T, D)
        objects = self.object_decoder(joint, patches)  # (L, B, Q, D), with their boxes
        text = self.decode_text(joint, objects.embeddings, batch.attention_mask)  # (B, T, D)

        # Apply the heads.
        word_logits = self.word_head(text, batch)  # (M, V)
        on_tokens, on_no_object = self.position_head(objects.embeddings, text, batch.attention_mask)
        cosines = self.contrastive_head(objects.embeddings, text)  # (L, B, Q, T)
        output = Output(word_logits, objects.boxes, on_tokens, on_no_object, cosines)
        # The rest is not in the paper.
        output = self.add_maps(output, patches, joint, objects, text)
        return self.add_presence(output, images, tokens, batch)

    def encode(
        self, patches: ImagePatches, tokens: Tensor, attention_mask: Tensor
    ) -> JointSequence:
        """Run the cross-encoder: self-attention over the image patches followed by the tokens."""
        if patches.proposals is not None:  # not in the paper
            return self.encode_one_way(patches, tokens, attention_mask)
        joint = concatenate(self.object_decoder.embed_positions(patches), tokens, attention_mask)
        states = joint.states
        for layer in self.cross_encoder:
            states = layer(states, joint.positions, joint.bias)
        joint = joint._replace(states=self.cross_norm(states))
        return self.attend_to_fine_grid(joint, patches)  # not in the paper

    def decode_text(self, joint: JointSequence, objects: Tensor, attention_mask: Tensor) -> Tensor:
        """Run the text decoder, whose tokens attend to one layer of the (L, B, Q, D) objects."""
        text = joint.text
        memory = Memory(objects[0] if self.settings.text_reads == "first" else objects[-1])
        for layer in self.text_decoder:
            text = layer(text, bias=padding_bias(attention_mask), memory=memory)
        return self.text_norm(text)

    def losses(
        self, output: Output, batch: Batch, settings: TrainingSettings, counts: Tensor
    ) -> dict[str, Tensor]:
        """Compute the training losses. Override this method to add a loss of your own.

        Args:
            output: What `forward` returned for the batch.
            batch: One micro-batch, with its masked tokens and gold boxes.
            settings: The training settings at this step.
            counts: The numbers of masked tokens and of gold boxes in the whole step's batch.

        Returns:
            The unweighted losses, named as in `training.weights`. Any other name has weight 1.
        """
        return compute_losses(output, batch, self.word_head.row_of, settings, counts)

    def boxes_at(self, output: Output, row: int, positions: Tensor) -> list[Box]:
        return select_boxes(output, row, positions, self.settings.box_rule)

    def scores_at(self, output: Output, row: int, positions: Tensor) -> list[float]:
        if self.settings.box_rule == "voted":
            return voted_boxes(output, row, positions)[1].tolist()
        chosen = select_queries(output, row, positions, self.settings.box_rule)
        return box_scores(output, row, positions)[chosen].tolist()
