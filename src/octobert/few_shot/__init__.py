"""Learning new words: the paper's lessons, and our own method of fitting only their output rows."""

from octobert import _exports

_NAMES = """
    lessons: Pair first_shots lesson_profile take_lesson
    rows: MaskedStates fit_rows guess_rows usual_share with_words
    states: encode_masks word_states
"""
__getattr__ = _exports(__name__, _NAMES)
