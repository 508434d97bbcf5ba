"""Fitting the output rows of new words. Notebook 09 derives the method.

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

KNOWN = 5  # a token that pre-training met this often has a row worth learning from
BUDGET, MAX_SHARE = 0.09, 0.01


class Method(NamedTuple):
    """The defaults were chosen on `flickr-light`'s tuning words and validation pictures."""

    share: float | None = None  # the probability that each word may take; None is `usual_share`
    trust: float = 1.0  # how far the first guess follows the text; at 0 it is the average row
    freedom: float = 2.0  # how far shots may move it, in standard deviations of the known rows
    reading: float = 0.6  # the weight of the language prior's log-probability of the word


def usual_share(words: int) -> float:
    """Divide one budget among the taught words. A few words do not use it up, or they would turn
    up among the best answers of unrelated gaps.
    """
    return min(BUDGET / words, MAX_SHARE)


@torch.no_grad()
def guess_rows(model: Model, words: Sequence[str], trust: float) -> tuple[Tensor, float]:
    """Guess (W, D) rows from the words' embeddings, and give the spread of the known rows.

    A ridge regression learns, over the known words, how a row follows from an embedding.
    """
    head, encoder, tokeniser = model.word_head, model.text_encoder, Tokeniser(model.settings)
    table = encoder.roberta.get_input_embeddings().weight

    def embed(ids: Tensor | list[int]) -> Tensor:
        return table[encoder.row_of[ids]].cpu()

    common = teachable_head(model).experience.counts >= KNOWN
    ids = head.vocabulary[common]
    texts = tokeniser.tokenizer.batch_decode(ids[:, None].tolist())
    whole = torch.tensor(
        [text[:1] == " " and text[1:].isalpha() for text in texts], dtype=torch.bool
    )
    if whole.sum() < 2:
        raise InputError("This model knows too few words to learn another from")
    vectors, rows = F.normalize(embed(ids[whole])), head.output.weight[common][whole].cpu()
    centre, average = vectors.mean(dim=0), rows.mean(dim=0)
    X, Y = vectors - centre, rows - average
    ridge = torch.linalg.solve(X.T @ X + torch.eye(X.shape[1]), X.T @ Y)
    asked = F.normalize(torch.stack([embed(tokeniser.word_ids(w)).mean(dim=0) for w in words]))
    return average + trust * (asked - centre) @ ridge, float(Y.std())


def with_words(model: Model, shots: Mapping[str, Tensor], method: Method | None = None) -> Model:
    """Return a model that also knows some words, each given by the `word_states` of its shots.

    A word with no shots is placed by text alone. Words that were taught before are fitted
    again beside the new ones, so the order of lessons does not matter. All else is shared with
    `model`, which stays as it is.
    """
    method, head = method or Method(), teachable_head(model)
    shots, replay = _joined(head.taught, shots), head.experience
    words, states = list(shots), torch.cat(list(shots.values()))
    owners = torch.arange(len(words)).repeat_interleave(torch.tensor([*map(len, shots.values())]))
    tokeniser = Tokeniser(model.settings)
    ids = [tokeniser.word_ids(word) for word in words]
    rows, (guess, spread) = _places(head, ids), guess_rows(model, words, method.trust)
    # The prior has no opinion of a word that it splits, and a known word needs none.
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
    learned.word_head = TeachableHead(learned, teachable_head(learned).experience, taught)
    return learned.to(model.device)


class MaskedStates(NamedTuple):
    """All that the loss needs of some masks: the untouched words count only through their sum."""

    states: Tensor  # (N, D)
    rivals: Tensor  # (N, 1) the log-sum-exp of the untouched words' logits
    targets: Tensor  # (N, 1 + W) the right probability of all those, and of each taught word
    hints: Tensor | float = 0  # (N, W) the language prior's part of the taught words' logits

    @classmethod
    @torch.no_grad()
    def of(
        cls, head: WordHead, rows: Tensor, states: Tensor, owners: Tensor | None = None
    ) -> "MaskedStates":
        """Prepare some states. A shot's target is its word, and any other's is the old answer."""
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
    """Find the weights and biases that minimise a convex loss: learning + forgetting + straying."""
    centre = old.states.mean(dim=0)
    odds = (old.states @ guess.T + old.hints - old.rivals).logsumexp(dim=0).exp() / len(old.states)
    # Each word starts with its share of the replayed masks, on top of any that it had.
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
        # The same example, given again in a later lesson, is no new evidence.
        joined[word] = torch.cat([joined.get(word, states), states]).unique(dim=0)
    return dict(sorted(joined.items()))


def _places(head: WordHead, ids: Sequence[list[int]]) -> Tensor:
    rows = torch.tensor([head.row_of[tokens[0]] if len(tokens) == 1 else -1 for tokens in ids])
    rows[rows < 0] = len(head.vocabulary) + torch.arange(int((rows < 0).sum()))
    return rows
