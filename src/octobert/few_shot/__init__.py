"""Learning new words: the paper's few-shot fine-tuning, and fitting only output embeddings."""

from octobert.few_shot.lessons import Pair, first_shots
from octobert.few_shot.meanings import background_statistics
from octobert.few_shot.rows import guess_rows, usual_share, with_words
from octobert.few_shot.states import word_states
