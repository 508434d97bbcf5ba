"""The public names, and the direction of imports."""

import ast
import re
import subprocess
import sys

import octobert
from octobert.core.code_hash import package_code
from octobert.core.hub import revision_of
from octobert.core.storage import ROOT
from octobert.pipeline.variant_run import TRAINING_CODE

SOURCE = ROOT / "src" / "octobert"


def test_imports_point_down_the_map_in_the_docs():
    rows = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs" / "architecture.md").read_text())
    level = {name: n for n, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    upward, level["__version__"] = [], level["__init__"]
    for path in {*SOURCE.rglob("*.py")} - {SOURCE / "__init__.py"}:
        own = path.relative_to(SOURCE).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    name = f"{getattr(node, 'module', '')}.{alias.name}".strip(".")
                    if name.startswith("octobert.") and level[name.split(".")[1]] < level[own]:
                        upward.append(f"{path.name}: {name}")
    assert not upward


def test_every_public_name_loads_and_is_documented():
    page = (ROOT / "docs" / "api.md").read_text()
    for name in dir(octobert):
        assert getattr(octobert, name) and f"`{name}" in page


def test_the_version_needs_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "octobert", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert octobert.__version__ in done.stdout and " torch" not in done.stderr


def test_the_paper_s_code_stands_alone():
    above = "pipeline|experiments|report|few_shot|learn|naming|baselines|checkpoints"
    for package in ("model", "training", "metrics"):
        for path in (SOURCE / package).rglob("*.py"):
            assert not re.findall(rf"octobert\.(?:{above})\b", path.read_text()), path


def test_every_hub_model_of_a_profile_is_pinned():
    settings = " ".join(path.read_text() for path in ROOT.glob("params/*.yml"))
    names = set(re.findall(r"name: ([\w-]+/[\w.-]+)", settings))
    assert len(names) > 4 and not [name for name in names if not revision_of(name)]


def test_the_floor_of_pydantic_has_what_we_call():
    for file in ("pyproject.toml", "environment.yml"):  # `to_json` got `inf_nan_mode` in 2.7
        assert re.search(r"pydantic ?>= ?2\.7", (ROOT / file).read_text())


def test_run_uses_no_option_that_only_gnu_s_diff_has():
    assert "--to-file" not in (ROOT / "run").read_text()


def test_importing_the_model_loads_no_plotting_notebook_or_statistics_library():
    code = "import sys, octobert.model; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "seaborn", "IPython", "papermill", "statsmodels"} & {*loaded}


def test_the_key_of_a_training_run_covers_all_the_code_that_it_imports():
    covered = package_code(*TRAINING_CODE)
    for name in covered:
        for module in re.findall(
            r"(?m)^ *from octobert\.([\w.]+) import", (SOURCE / name).read_text()
        ):
            assert f"{module.replace('.', '/')}.py" in covered, f"{name} imports {module}"


def test_a_profile_is_at_most_two_extends_from_its_base():
    texts = {path.stem: path.read_text() for path in ROOT.glob("params/*.yml")}
    parents = {name: re.findall(r"(?m)^extends: (\S+)", text) for name, text in texts.items()}
    grandparents = [
        above for name in parents for parent in parents[name] for above in parents[parent]
    ]
    assert set(grandparents) == {"paper"}
