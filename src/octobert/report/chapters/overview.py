"""The illustrations of the overview. Each shows right answers, and none runs a model."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from octobert.data.records import Boxes, Cloze, enclosing
from octobert.report.drawing import draw_boxes, draw_panel
from octobert.report.figures import GOLD_BOX, GREY, PREDICTED_BOX

TASK_HEADINGS = {
    "Reads": "Language input",
    "Sees": "Visual input",
    "Says": "Language output",
    "Points at": "Visual output",
    "A data set": "Example data set",
}


def draw_fast_mapping(example: Cloze) -> Figure:
    """Draw Figure 1: a learner finds a new word's referent by ruling out the known objects."""
    caption, picture, new_word = example.caption, example.picture, example.word.upper()
    known = [phrase for phrase in caption.phrases if phrase.boxes != example.boxes]
    known_names = "; ".join(caption.text[phrase.start : phrase.end] for phrase in known)
    known_boxes = [box for phrase in known for box in phrase.boxes]

    figure = Figure(figsize=(9, 3.6))
    first, second, third = figure.subplots(1, 3)
    draw_panel(first, picture, "1. Hear a new word", example.filled(new_word).caption.text)
    draw_panel(second, picture, "2. Find the known objects", known_names, known_boxes)
    draw_panel(third, picture, "3. Map the word to what is left", new_word, example.boxes)
    return figure


def draw_task(example: Cloze, wrong_boxes: Boxes) -> Figure:
    """Draw Figure 2: a test example, a grounded answer, and the right word with a wrong box."""
    figure = Figure(figsize=(9, 3.6))
    given, right, wrong = figure.subplots(1, 3)
    draw_panel(given, example.picture, "The input", example.prompt)
    for axes, heading, text, boxes in (
        (right, "A grounded answer", "the right word and the right box", example.boxes),
        (wrong, "Not grounded", "the right word, but a wrong box", wrong_boxes),
    ):
        draw_panel(axes, example.picture, heading, text)
        pixels = map(example.picture.to_pixels, boxes)
        draw_boxes(axes, pixels, PREDICTED_BOX, example.word, linestyle="--")
    return figure


def draw_related_tasks(example: Cloze) -> Figure:
    """Draw Figure 8: six tasks on one image, each with its text input and its right output."""
    text, phrases = example.caption.text, example.caption.phrases
    by_phrase = {text[phrase.start : phrase.end]: phrase.boxes for phrase in phrases}
    by_noun = {phrase.split()[-1]: boxes for phrase, boxes in by_phrase.items()}
    own_phrase = next(phrase for phrase, boxes in by_phrase.items() if boxes == example.boxes)
    word, prompt = f'"{example.word}"', example.prompt
    tasks: dict[str, tuple[str, str, Mapping[str, Boxes]]] = {
        "Image captioning": ("none", text, {}),
        "Referring expression comprehension": (own_phrase, "the box", {"": example.boxes}),
        "Open-vocabulary detection": (", ".join(by_noun), "the boxes of each word", by_noun),
        "Phrase grounding": (text, "a box for each phrase", by_phrase),
        "Visual masked language modelling": (prompt, word, {}),
        "GOVA": (prompt, f"{word} and its box", {example.word: example.boxes}),
    }
    figure = Figure(figsize=(9, 7.6))
    for axes, (task, (given, output, labelled_boxes)) in zip(
        figure.subplots(2, 3).flat, tasks.items(), strict=True
    ):
        draw_panel(axes, example.picture, task, f"Text: {given}\nOutput: {output}")
        for label, boxes in labelled_boxes.items():
            pixels = map(example.picture.to_pixels, boxes)
            draw_boxes(axes, pixels, PREDICTED_BOX, label, linestyle="--")
    return figure


def draw_box_cases(gold: Boxes, cases: Mapping[str, Boxes]) -> Figure:
    """Draw each set of predicted boxes over the gold boxes, with the box that encloses the set."""
    figure = Figure(figsize=(9, 2.4))
    for axes, (title, boxes) in zip(figure.subplots(1, len(cases)), cases.items(), strict=True):
        draw_boxes(axes, [enclosing(boxes)], GREY, linestyle=":", linewidth=1)
        draw_boxes(axes, gold, GOLD_BOX, linewidth=4)
        draw_boxes(axes, boxes, PREDICTED_BOX, linestyle="--", path_effects=[])
        axes.set(title=title, xlim=(0, 10), ylim=(8, 0), aspect=1)
        axes.set_axis_off()
    return figure
