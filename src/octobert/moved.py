"""Where the names of release 0.1 are now. Every import that worked then still does."""

import json
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from octobert.paths import ROOT

# An old module: the one that it became, and then those that took some of its names. A number is a
# notebook, whose cells with the tag `definitions` hold them. `Old=New` is a name that changed.
MOVED = {
    "analysis.predictors": "experiments.corpus 07",
    "analysis.regression": "07",
    "cli": "cli cli.common cli.study cli.scoring cli.words",
    "data.coco": "data.readers.coco",
    "data.columns": "data.readers.columns",
    "data.corpus": "data.readers.corpus",
    "data.entries": "data.readers.entries",
    "data.features": "features.images data.keys",
    "data.flickr": "data.readers.flickr",
    "data.lines": "data.readers.lines",
    "data.mending": "data.readers.validation",
    "data.ratings": "data.readers.ratings",
    "data.regions": "features.regions",
    "data.scenes": "data.generated.scenes",
    "data.stream": "training.stream training.masking",
    "data.things": "data.generated.catalogue",
    "data.word_lists": "data.readers.word_lists",
    "data.world": "data.generated.world",
    "execution": "pipeline.execution",
    "inspection": "pipeline.inspection",
    "mapping": "few_shot",
    "mapping.exam": "few_shot.cached_tests Exam=CachedTests",
    "mapping.gaps": "evaluation.hidden_states",
    "mapping.rows": "few_shot.rows",
    "materials": "pipeline.data Materials=StudyData",
    "model.detector": "model.baselines.detector",
    "model.fusion": "model.baselines.fusion",
    "model.hub": "hub",
    "model.kernels": "training.cpu_kernels",
    "model.language": "model.baselines.language",
    "model.reader": "model.prior Reader=LanguagePrior",
    "model.recogniser": "model.baselines.recogniser",
    "places": "paths",
    "pupil": "few_shot.learner Pupil=FewShotLearner",
    "report.architecture": "02",
    "report.census": "experiments.sizes",
    "report.ledger": "pipeline.notebook_cache Ledger=NotebookCache",
    "report.naming": "08",
    "study": "pipeline.study",
    "training.learner": "training.step Learner=Trainer",
    "training.plain": "training.plain PlainLearner=PlainTrainer",
    "training.rehearsal": "few_shot.rehearsal",
    "training.teaching": "few_shot.lessons",
    "training.team": "training.distributed Team=ProcessGroup",
    "variants": "pipeline.variants",
}


@cache
def notebook_definitions(number: str) -> dict[str, Any]:
    """The names that one of our notebooks imports in its first cell, or defines in a tagged one."""
    (path,) = (ROOT / "notebooks").glob(f"{number}_*.ipynb")
    first, *rest = (c for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code")
    names: dict[str, Any] = {"__name__": path.stem}
    for cell in [first, *(c for c in rest if "definitions" in c["metadata"].get("tags", []))]:
        exec(compile("".join(cell["source"]), path, "exec"), names)
    return names


class _Importer(SourceFileLoader):
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("octobert.") or name.removeprefix("octobert.") not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = cls(name, spec.origin or "")
        return spec

    def exec_module(self, module: ModuleType) -> None:
        home, *others = MOVED[self.name.removeprefix("octobert.")].split()
        if self.path:
            super().exec_module(module)
        elif home.isdigit():
            others = [home]
        else:
            module = sys.modules[self.name] = import_module(f"octobert.{home}")

        def find(name: str) -> Any:
            for other in others if not name.startswith("__") else ():
                old, _, new = other.partition("=")
                if new and name == old:
                    return getattr(module, new)
                if not new and name in (names := _names_in(other)):
                    return names[name]
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = find


def _names_in(place: str) -> dict[str, Any]:
    return (
        notebook_definitions(place) if place.isdigit() else vars(import_module(f"octobert.{place}"))
    )


def install() -> None:
    sys.meta_path.insert(0, _Importer)
