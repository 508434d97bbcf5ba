"""Fit the output embeddings (rows of the output layer) of new words, as chapter 09 derives.

Shapes: N replayed masks, S shots, W taught words, V vocabulary, D width.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from octobert.core.errors import InputError
from octobert.inputs.tokens import Tokeniser
from octobert.model.additions.taught_words import TaughtWords, TeachableHead, teachable_head
from octobert.model.base import Model
from octobert.model.heads import WordHead

KNOWN = 5  # a token seen this often in pre-training has a reliable output embedding
BUDGET, MAX_SHARE = 0.09, 0.01


class Method(NamedTuple):
    """The hyperparameters of `learn`, whose defaults were tuned on `flickr-light`'s validation set.

    Attributes:
        share: The mean probability that each new word may take from the old words. By default it
            is 0.01, or 0.09 divided by the number of taught words if that is less.
        trust: How far the initial output embedding follows the word's RoBERTa embedding. At 0 it
            is the mean of the known words' output embeddings.
        freedom: The standard deviation of the prior around that initial value, in standard
            deviations of the known words' output embeddings.
        reading: The weight of the language-model prior's log-probability in the word's logit.
    """

    share: float | None = None
    trust: float = 1.0
    freedom: float = 2.0
    reading: float = 0.6


def usual_share(words: int) -> float:
    """Divide one budget of probability among the taught words.

    Each word's part is capped, or it would be among the top predictions for unrelated masks.
    """
    return min(BUDGET / words, MAX_SHARE)


def known_words(model: Model) -> Tensor:
    """Return the output indices of the tokens that start a word and were common in pre-training."""
    head = teachable_head(model)
    common = (head.experience.counts >= KNOWN).nonzero()[:, 0]
    texts = Tokeniser(model.settings).tokenizer.batch_decode(head.vocabulary[common, None].tolist())
    whole = [text[:1] == " " and text[1:].isalpha() for text in texts]
    return common[torch.tensor(whole, dtype=torch.bool)]


@torch.no_grad()
def guess_rows(model: Model, words: Sequence[str], trust: float) -> tuple[Tensor, float]:
    """Predict (W, D) output embeddings, and return the standard deviation of the known ones.

    A ridge regression, fitted to the known words, maps an input embedding to an output embedding.
    """
    head, encoder, tokeniser = model.word_head, model.text_encoder, Tokeniser(model.settings)
    table = encoder.roberta.get_input_embeddings().weight

    def embed(ids: Tensor | list[int]) -> Tensor:
        return table[encoder.row_of[ids]].cpu()

    known = known_words(model)
    if len(known) < 2:
        raise InputError("This model knows too few words to initialise a new one from them")
    vectors, rows = F.normalize(embed(head.vocabulary[known])), head.output.weight[known].cpu()
    centre, average = vectors.mean(dim=0), rows.mean(dim=0)
    X, Y = vectors - centre, rows - average
    ridge = torch.linalg.solve(X.T @ X + torch.eye(X.shape[1]), X.T @ Y)
    asked = F.normalize(torch.stack([embed(tokeniser.word_ids(w)).mean(dim=0) for w in words]))
    return average + trust * (asked - centre) @ ridge, float(Y.std())


def with_words(model: Model, shots: Mapping[str, Tensor], method: Method | None = None) -> Model:
    """Return a model that also knows some words, each given by the `word_states` of its shots.

    A word with no shots keeps the output embedding that `guess_rows` predicts. Words that were
    taught earlier are fitted again with the new ones, so the order of teaching does not matter.
    All other weights are shared with `model`, which is not changed.
    """
    method, head = method or Method(), teachable_head(model)
    shots, replay = _joined(head.taught, shots), head.experience
    words, states = list(shots), torch.cat(list(shots.values()))
    owners = torch.arange(len(words)).repeat_interleave(torch.tensor([*map(len, shots.values())]))
    tokeniser = Tokeniser(model.settings)
    ids = [tokeniser.word_ids(word) for word in words]
    rows, (guess, spread) = _places(head, ids), guess_rows(model, words, method.trust)
    # The prior cannot score a word of several tokens, and a known word does not need it.
    reading = method.reading * torch.tensor([len(tokens) == 1 for tokens in ids])
    for word, row in enumerate(rows.tolist()):
        if row < len(head.vocabulary) and replay.counts[row] >= KNOWN:
            guess[word], reading[word] = head.output.weight[row].detach(), 0
    hint, hint_bias = replay.language_prior.rows([tokens[0] for tokens in ids], model.device)
    hint, hint_bias = reading[:, None] * hint, reading * hint_bias

    def masks(states: Tensor, owners: Tensor | None = None) -> MaskedStates:
        hidden, prior = states.split([guess.shape[1], hint.shape[1]], dim=1)
        found = MaskedStates.of(head, rows, hidden.contiguous(), owners)
        return found._replace(hints=prior @ hint.T + hint_bias)

    old, new = masks(replay.states.float().cpu()), masks(states, owners)
    share = method.share or usual_share(len(words))
    weight, bias = fit_rows(old, new, guess, method.freedom * spread, share)
    weight, bias = torch.cat([weight, hint], dim=1), bias + hint_bias
    taught = TaughtWords(words, rows=rows, weight=weight, bias=bias, states=states, owners=owners)
    learned = model.clone(share_trained=True)
    copied = teachable_head(learned)
    learned.word_head = TeachableHead(learned, copied.experience, taught, copied.meanings)
    return learned.to(model.device)


class MaskedStates(NamedTuple):
    """What the loss needs from some masks. The old words enter only through their log-sum-exp."""

    states: Tensor  # (N, D)
    rivals: Tensor  # (N, 1) the log-sum-exp of the untouched words' logits
    targets: Tensor  # (N, 1 + W) the target probability of all those words, and of each taught one
    hints: Tensor | float = 0  # (N, W) the language-model prior's part of the taught words' logits

    @classmethod
    @torch.no_grad()
    def of(
        cls, head: WordHead, rows: Tensor, states: Tensor, owners: Tensor | None = None
    ) -> "MaskedStates":
        """Prepare states. A shot's target is its word, and a replayed mask's is the old softmax."""
        added = int((rows >= len(head.vocabulary)).sum())
        weight = F.pad(head.output.weight.cpu(), (0, 0, 0, added))
        bias = F.pad(head.output.bias.cpu(), (0, added), value=-torch.inf)
        others = bias.index_fill(0, rows, -torch.inf)
        sums = [F.linear(part, weight, others).logsumexp(1, True) for part in states.split(256)]
        before = torch.cat([torch.cat(sums), F.linear(states, weight[rows], bias[rows])], dim=1)
        targets = before.softmax(1) if owners is None else torch.eye(1 + len(rows))[owners + 1]
        return cls(states, before[:, :1], targets)

    def losses(self, weight: Tensor, bias: Tensor) -> Tensor:
        """Return the (N,) cross-entropies."""
        logits = torch.cat([self.rivals, F.linear(self.states, weight, bias) + self.hints], dim=1)
        return F.cross_entropy(logits, self.targets, reduction="none")


@torch.enable_grad()
def fit_rows(
    old: MaskedStates, new: MaskedStates, guess: Tensor, sigma: float, share: float
) -> tuple[Tensor, Tensor]:
    """Minimise the convex sum of the shots' loss, the replayed masks' loss and a Gaussian prior."""
    centre = old.states.mean(dim=0)
    odds = (old.states @ guess.T + old.hints - old.rivals).logsumexp(dim=0).exp() / len(old.states)
    # Each word's mean probability at the replayed masks starts `share` above its old value.
    start = ((share + old.targets[:, 1:].mean(dim=0)) / odds).log()
    shots, owners = new.targets[:, 1:].sum(dim=0), new.targets[:, 1:].argmax(dim=1)
    moves, lifts = (torch.zeros_like(like, requires_grad=True) for like in (guess, start))

    def rows() -> tuple[Tensor, Tensor]:
        moved = sigma * moves * (shots > 0)[:, None]
        return guess + moved, start + lifts * (shots > 0) - moved @ centre

    def loss() -> Tensor:
        optimiser.zero_grad()
        learning = (new.losses(*rows()) / shots[owners]).sum()
        forgetting = old.losses(*rows()).mean() / share
        straying = (moves.square().sum(dim=1) / (2 * shots.clamp(min=1))).sum()
        (total := learning + forgetting + straying).backward()
        return total.detach()

    optimiser = torch.optim.LBFGS([moves, lifts], max_iter=100, line_search_fn="strong_wolfe")
    optimiser.step(loss)
    weight, bias = rows()
    return weight.detach(), bias.detach()


def _joined(before: TaughtWords | None, shots: Mapping[str, Tensor]) -> dict[str, Tensor]:
    joined = {}
    if before is not None:
        joined = {w: before.states[before.owners == i].cpu() for i, w in enumerate(before.words)}
    for word, states in shots.items():
        word = next((known for known in joined if known.lower() == word.lower()), word)
        # The same example, given again in a later call, is no new evidence.
        joined[word] = torch.cat([joined.get(word, states), states]).unique(dim=0)
    return dict(sorted(joined.items()))


def _places(head: WordHead, ids: Sequence[list[int]]) -> Tensor:
    rows = torch.tensor([head.row_of[tokens[0]] if len(tokens) == 1 else -1 for tokens in ids])
    rows[rows < 0] = len(head.vocabulary) + torch.arange(int((rows < 0).sum()))
    return rows
