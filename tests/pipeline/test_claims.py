import json

import pandas as pd
import pytest

from octobert import Study
from octobert.core.storage import ROOT
from octobert.pipeline import judge, read_claims
from octobert.pipeline.claims import add_effects, read_effects, scorecard
from octobert.report import published, record_claims, show_on_photographs
from octobert.report.publishing import publish_results


def effects(*rows):
    return pd.DataFrame(rows, columns=["claim", "settings", "seed", "effect", "low", "high"])


@pytest.mark.parametrize(
    ("low", "high", "above", "below"),
    [
        (0.6, 0.9, "holds", "does not hold"),
        (0.1, 0.4, "does not hold", "holds"),
        (0.5, 0.9, "inconclusive", "inconclusive"),
        (float("nan"), float("nan"), "inconclusive", "inconclusive"),
    ],
)
def test_verdicts(low, high, above, below):
    assert [judge(low, high, side, 0.5) for side in ("above", "below")] == [above, below]


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(-0.1, 0.1, "not reproduced"), (-0.1, 0.3, "inconclusive"), (0.01, 0.1, "holds")],
)
def test_an_interval_that_includes_zero_and_excludes_the_paper_s_effect(low, high, verdict):
    assert judge(low, high, "above", 0, published=0.2) == verdict


def test_the_planned_verdict_comes_from_the_planned_analysis():
    card = scorecard(
        effects(
            ("sim-wap-zero-shot", "a", 0, 0.15, 0.1, 0.2),
            ("sim-wap-zero-shot (as planned)", "a", 0, -0.15, -0.2, -0.1),
            *((claim, "a", 0, 3, 2, 4) for claim in ("unseen-located", "unseen-lead")),
        )
    )
    verdicts = card.query("seeds > 0")[["verdict", "planned_verdict"]].T.to_dict("list")
    assert verdicts == {
        "unseen-located": ["holds", "holds"],
        "unseen-lead": ["holds", "not planned"],
        "sim-wap-zero-shot": ["holds", "does not hold"],
    }


def test_the_precomputed_study_has_every_planned_verdict_that_can_be_computed():
    card = scorecard(read_effects(ROOT / "figures" / "flickr-cpu"))
    assert "not measured" not in {*card["verdict"], *card["planned_verdict"]}
    assert card["main"].sum() == 18


def test_one_dissenting_seed_makes_a_claim_inconclusive(tmp_path):
    def verdict():
        card = scorecard(read_effects(tmp_path))
        return card.loc["grounding-locates", ["seeds", "effect", "verdict"]].tolist()

    assert verdict()[::2] == [0, "not measured"]
    add_effects(effects(("grounding-locates", "1e5", 0, 3, 2, 4)), tmp_path)
    assert verdict() == [1, 3, "holds"]
    add_effects(effects(("grounding-locates", "1e5", 1, -2, -3, -1)), tmp_path)
    assert verdict() == [2, 0.5, "inconclusive"]
    add_effects(effects(("grounding-locates", "other", 1, -2, -3, -1)), tmp_path)
    assert verdict() == [1, -2, "does not hold"]


def test_the_published_effects_follow_from_the_papers_tables():
    one = published("table_1").query("split == 'seen'").set_index("model")
    three = published("table_3").set_index(["model", "steps"])["log_g_ppl_all"]
    six = published("table_6").set_index(["model", "shots", "split"])["log_g_ppl_all"]
    unseen = published("table_1").query("split == 'unseen'").set_index("model")
    alone, vote, near = (published(f"naming_table_{n}").set_index("model") for n in (1, 2, 3))
    new = published("naming_table_4").set_index(["split", "model"])

    def lead(table, first, second, column):
        return table.loc[first, column] - table.loc[second, column]

    ours, rivals = "octobert", (("random", "sim-wap"), ("random", "transfer"))
    few_shot_lead = six[ours, 8, "unseen"] - six["without-g-ft", 8, "unseen"]
    assert read_claims()["published_effect"].dropna().to_dict() == pytest.approx(
        {
            "grounding-locates": lead(one, ours, "without-g-ft", "iou_all"),
            "brief-locates": lead(one, ours, "without-g-ft", "iou_all"),
            "brief-locates-linear": lead(one, ours, "without-g-ft", "iou_all"),
            "brief-unseen": lead(unseen, ours, "without-g-ft", "iou_all"),
            "brief-predicts": lead(one, ours, "without-g-ft", "log_ppl"),
            "grounding-predicts": lead(one, ours, "without-g-ft", "log_ppl"),
            "tenth-of-steps": three[ours, 10_000] - three["without-g-ft", 100_000],
            "beats-language-model": lead(one, ours, "roberta-ft", "hr@1"),
            "beats-vilt-mdetr": lead(one, ours, "vilt+mdetr", "g_hr@1_all"),
            "beats-visualbert": lead(one, ours, "visualbert-ft", "g_hr@1_all"),
            "shots-teach": six[ours, 8, "unseen"] - six[ours, 0, "unseen"],
            "few-shots-suffice": six[ours, 8, "unseen"] - six[ours, 32, "unseen"],
            "old-words-kept": six[ours, 8, "seen"] - six[ours, 0, "seen"],
            "forgetting-is-large": six[ours, 8, "seen"] - six[ours, 0, "seen"],
            "unseen-lead": lead(unseen, ours, "without-g-ft", "iou_all"),
            "sim-wap-plurals": lead(new.loc["plurals"], "sim-wap", "transfer", "full@5"),
            "projected-wac-zero-shot": lead(new, ("random", "wac-top5"), rivals[1], "full@5"),
            "better-pupil": few_shot_lead,
            "equal-locates": lead(one, ours, "without-g-ft", "iou_all"),
            "equal-unseen": lead(unseen, ours, "without-g-ft", "iou_all"),
            "equal-predicts": lead(one, ours, "without-g-ft", "log_ppl"),
            "equal-few-shot": few_shot_lead,
            "brief-few-shot": few_shot_lead,
            "midway-few-shot": few_shot_lead,
            "wac-names-best": lead(alone, "wac", "sim-wap", "hit@1"),
            "combining-helps": vote["hit@1"].iloc[-1] - alone["hit@1"].max(),
            "sensible-errors": lead(near, "sim-wap", "wac", "gold@5"),
            "sim-wap-zero-shot": lead(new, *rivals, "full@5"),
            "sim-wap-as-described": lead(new, *rivals, "full@5"),
            "objects-leave-sooner": 1,  # read from the paper's text, as its caveat explains
            "objects-leave-sooner-no-warmup": 1,
            "sim-wap-disjoint": lead(new, *rivals, "disjoint@1"),
            "transfer-hypernyms": lead(new.loc["hypernyms"], "transfer", "sim-wap", "disjoint@1"),
        }
    )


@pytest.mark.parametrize(
    ("claim", "low", "high", "size"),
    [
        ("grounding-locates", -0.1, 0.1, "larger"),  # the paper has 0.188
        ("grounding-locates", 0.1, 0.2, "inside"),
        ("grounding-locates", 0.2, 0.3, "smaller"),
        ("shots-teach", -8, 1, "larger"),  # the paper has -8.49
        ("shots-teach", -12, -9, "smaller"),
    ],
)
def test_the_paper_s_effect_is_placed_along_its_own_sign(claim, low, high, size):
    card = scorecard(effects((claim, "a", 0, (low + high) / 2, low, high)))
    assert card["paper_effect_is"].dropna().to_dict() == {claim: size}


def test_every_claim_has_a_recorded_row():
    assert set(pd.read_csv(ROOT / "figures/flickr-cpu/claims.csv")["claim"]) == {
        *read_claims().index
    }


def test_every_test_passes_on_the_papers_own_number():
    for claim, own in read_claims().dropna(subset="published_effect").iterrows():
        effect = own["published_effect"]
        assert judge(effect, effect, own["direction"], own["threshold"]) == "holds", claim


def test_a_row_that_pools_seeds_replaces_them_and_an_untestable_claim_gets_no_verdict(tmp_path):
    add_effects(effects(("grounding-locates", "a", 1, -2, -3, -1)), tmp_path)
    pooled = effects(("grounding-locates", "a", 0, 3, 2, 4), ("beats-visualbert", "a", 0, 3, 2, 4))
    add_effects(pooled.assign(seeds=3), tmp_path)
    card = scorecard(read_effects(tmp_path))
    assert card.loc["grounding-locates", ["seeds", "verdict"]].tolist() == [3, "holds"]
    assert card.loc["beats-visualbert", "verdict"] == "not testable here"


def test_the_effects_of_release_0_1_still_open():
    old = read_effects(ROOT / "tests" / "release_0_1")
    assert len(old) == 27 and set(old["seeds"]) == {1}


def run_record(study, stage):
    return json.dumps(
        {
            "settings": study.profile.model_dump(mode="json"),
            "commit": stage,
            "hardware": {"device": f"CPU of {stage}"},
            "notebook_seconds": {stage: 1},
            "training_seconds": {},
        }
    )


def test_stages_and_seeds_add_up_when_published(smoke, tmp_path):
    for seed, stage, claim in [
        (0, "03", "unseen-located"),
        (0, "04", "tenth-of-steps"),
        (1, "05", "unseen-located"),
    ]:
        study = Study("smoke", out=tmp_path / stage, seed=seed)
        study.dataset.corpus = smoke.dataset.corpus
        record_claims(study, {claim: pd.Series([1, 0, 2])})
        (study.figures / "run.json").write_text(run_record(study, stage))
        publish_results(study, list(study.figures.iterdir()), [], root=tmp_path)
    folder = tmp_path / "figures" / "smoke"
    assert read_effects(folder).groupby("claim").size().tolist() == [1, 2]
    published = json.loads((folder / "run.json").read_text())
    assert published["notebook_commits"] == {"03": "03", "04": "04"}
    assert published["notebook_devices"] == {"03": "CPU of 03", "04": "CPU of 04"}


@pytest.mark.parametrize(
    ("change", "kept"),
    [({"training.snapshots": [0.3]}, ["03", "04"]), ({"model.queries": 9}, ["04"])],
)
def test_earlier_stages_stay_on_record_only_for_the_same_model(tmp_path, change, kept):
    for stage, overrides in [("03", {}), ("04", change)]:
        study = Study("smoke", out=tmp_path, overrides=overrides)
        (tmp_path / "run.json").write_text(run_record(study, stage))
        publish_results(study, [tmp_path / "run.json"], [], root=tmp_path)
    published = json.loads((tmp_path / "figures" / "smoke" / "run.json").read_text())
    assert list(published["notebook_seconds"]) == kept


def test_a_notebook_shows_our_rows_of_a_table_on_photographs(smoke, monkeypatch, tmp_path):
    head = ["| Words | Source |", "|:--|:--|"]
    rows = ["| seen   | flickr-cpu |", "| unseen | flickr-cpu |", "| seen | published |"]
    (tmp_path / "flickr-cpu").mkdir()
    (tmp_path / "flickr-cpu" / "table.md").write_text("\n".join(head + rows) + "\n")
    said = []
    monkeypatch.setattr("octobert.report.verdicts.PUBLISHED", tmp_path)
    monkeypatch.setattr("octobert.report.verdicts.say", said.append)
    show_on_photographs(smoke, "table")
    show_on_photographs(smoke, "table", having=["seen"])
    assert [text.split("\n")[2:] for text in said] == [head + rows[:2], head + rows[:1]]
