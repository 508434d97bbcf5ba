"""Writes `docs/api.md` from the signatures and docstrings: `./run python docs/generate_api.py`."""

import ast
import inspect
import re
from pathlib import Path
from pkgutil import resolve_name
from textwrap import dedent

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# The Python API

<!-- Generated from the docstrings by docs/generate_api.py. Edit those, and run it again. -->

Every name on this page lies below `octobert`. The heading `predict.ground` therefore means
`from octobert.predict import ground`, and `load_model` means `from octobert import load_model`.
**All other names are internal and may change**, including those that the notebooks import.

```python
import octobert

study = octobert.Study("demo", overrides={"training.steps": 300})
predictions = study.test(study.model(), study.gova.validation)
print(octobert.score(predictions))
```

`__version__` is the package's version, as a string."""

# Each section's heading, its opening sentence, and its names.
SECTIONS = [
    (
        "Models",
        "You can also [register a model class of your own](experiments.md).",
        "load_model save_model OctoBERT register_model",
    ),
    (
        "Predicting and grounding",
        "See also [grounding a photograph](words.md).",
        """predict.predict predict.Answer predict.WordScore predict.ground predict.encode
        predict.Encoding predict.predict_items predict.sample_photograph trials.run_trials
        widget.try_it""",
    ),
    (
        "Teaching words and fine-tuning",
        "See also [teaching a word](words.md), and [your own corpus](corpus.md).",
        """learn.learn learn.learn_from_file Method finetune.finetune finetune.FineTuned
        Lesson first_pairs teach FewShotLearner""",
    ),
    (
        "Corpora and predictions",
        "See also the formats of [corpora](corpus.md) and [predictions](commands.md).",
        "read_corpus write_lines Prediction read_predictions write_predictions",
    ),
    (
        "Metrics and confidence intervals",
        "See also the [precomputed results](outcomes.md).",
        "score score_intervals score_words score_differences read_outcomes estimate",
    ),
    (
        "Benchmarks",
        "See also [the GOVA benchmarks](benchmark.md).",
        """load_benchmark benchmark.export_tests benchmark.load_answers benchmark.evaluate
        benchmark.evaluate_released benchmark.evaluate_grounding benchmark.recall_intervals
        benchmark.compare benchmark.leaderboard""",
    ),
    (
        "Studies and experiments",
        "See also [the experiments](experiments.md), and the [settings](commands.md).",
        """load_profile Study Study.gova Study.features Study.train Study.model Study.run Study.test
        Study.controls Study.each Study.measure pipeline.experiment pipeline.per_test
        record.record reproduce.reproduce""",
    ),
    (
        "Errors",
        "The base exception has two subclasses.",
        "OctobertError InputError TrainingError",
    ),
]
HEADINGS = {"Args": "Arguments"}  # the other sections of a docstring keep their names
LISTS = ("Args", "Attributes", "Raises")


def write_page() -> str:
    parts = [INTRODUCTION]
    for heading, opening, names in SECTIONS:
        parts += [f"## {heading}", opening, *map(describe, names.split())]
    return "\n\n".join(parts) + "\n"


def describe(name: str) -> str:
    """Return the entry of a function, class, method or property, found by its name."""
    found = resolve_name(f"octobert:{name}")
    source = dedent(inspect.getsource(found.fget if isinstance(found, property) else found))
    (definition,) = ast.parse(source).body
    code = signature(definition, source.splitlines())
    text = as_markdown(ast.get_docstring(definition) or "")
    for member in definition.body:
        if getattr(member, "name", "") == "__init__":
            text += "\n\n" + as_markdown(ast.get_docstring(member) or "")
    return f"### `{name}`\n\n```python\n{code}\n```\n\n{text}".strip()


def signature(definition: ast.AST, lines: list[str]) -> str:
    """Copy a definition's first lines. A class adds those of its fields and its constructor."""
    head = lines[definition.lineno - 1 : definition.body[0].lineno - 1]
    if isinstance(definition, ast.ClassDef):
        for member in definition.body:
            if isinstance(member, ast.AnnAssign):
                head += lines[member.lineno - 1 : member.end_lineno]
            elif getattr(member, "name", "") == "__init__":
                head.append(signature(member, lines))
    elif "property" in map(ast.unparse, definition.decorator_list):
        head.insert(0, "@property")
    return "\n".join(head).removesuffix(":")


def as_markdown(docstring: str) -> str:
    """Turn the sections of a Google-style docstring into paragraphs and lists."""

    def section(found: re.Match[str]) -> str:
        name, body = found[1], dedent(found[2]).strip()
        if name in LISTS:
            body = re.sub(r"(?m)^    ", "  ", body)
            body = re.sub(r"(?m)^([\w*][\w*, ]*):", r"- `\1`:", body)
        return f"**{HEADINGS.get(name, name)}**\n\n{body}\n\n"

    return re.sub(r"(?m)^([A-Z]\w+):\n((?:    .*\n|\n)+)", section, docstring + "\n").strip()


if __name__ == "__main__":
    PAGE.write_text(write_page(), encoding="utf-8")
