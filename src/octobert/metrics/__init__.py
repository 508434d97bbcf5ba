"""Evaluating a model on GOVA's tests, the files of its answers, and their scores."""

from octobert import _exports

_NAMES = """
    answers: read_answers write_tests
    evaluation: answer_rows as_asked cloze_batch evaluate locate predict_masks prediction_for
        run_model whole_image_box word_outcome wrong_pictures
    scores: PROTOCOLS iou_all iou_any iou_any_pred item_metrics item_scores log_g_ppl resample
        with_log_g_ppl
"""
__getattr__ = _exports(__name__, _NAMES)
