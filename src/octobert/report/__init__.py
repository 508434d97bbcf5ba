"""What the notebooks share: their set-up, drawings and tables."""

from octobert import _exports

_NAMES = """
    book: write_report
    drawing: draw_boxes draw_caption draw_panel draw_picture draw_test wrapped
    figures: BLUE COLOURS GOLD_BOX GREEN GREY LABELS ORANGE PREDICTED_BOX RED draw_bars
        draw_curve use_style
    notebook: SAMPLES SAMPLE_CORPUS check check_parameters compare display_table in_words
        sample_captions say shipped_model show show_code show_table start
    publishing: publish_results
    table_one: in_brief readable save_table_1 table_of
    tables: HEADINGS as_outcomes format_score interval_row plain published save_csv save_table
        score_columns summarise whole
    verdicts: claims_table format_effect record_claims scorecards show_claims
        show_on_photographs
"""
__getattr__ = _exports(__name__, _NAMES)
