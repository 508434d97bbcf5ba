"""What the notebooks use to show results: their set-up, tables and figures."""

from octobert.core.csv_files import save_csv
from octobert.metrics.formatting import HEADINGS, format_score, interval_row
from octobert.report.drawing import (
    draw_boxes,
    draw_caption,
    draw_panel,
    draw_picture,
    draw_test,
    wrapped,
)
from octobert.report.exercises import check
from octobert.report.figures import (
    BLUE,
    COLOURS,
    GOLD_BOX,
    GREEN,
    GREY,
    LABELS,
    ORANGE,
    PREDICTED_BOX,
    RED,
    draw_bars,
    draw_curve,
)
from octobert.report.notebook import (
    SAMPLE_CORPUS,
    SAMPLES,
    compare,
    display_table,
    in_words,
    sample_captions,
    say,
    shipped_model,
    show,
    show_code,
    show_table,
    start,
)
from octobert.report.table_one import readable, save_table_1, table_of
from octobert.report.tables import (
    as_outcomes,
    plain,
    published,
    save_table,
    score_columns,
    summarise,
    whole,
)
from octobert.report.verdicts import (
    claims_table,
    format_effect,
    record_claims,
    scorecards,
    show_claims,
    show_on_photographs,
)
