"""The illustration of the naming models on the sample photographs."""

from octobert import Study, load_profile
from octobert.core.errors import InputError
from octobert.naming import Transfer
from octobert.naming.samples import sample_referents, sample_task
from octobert.report import sample_captions
from octobert.report.chapters import object_naming


def test_a_region_has_the_names_of_all_its_phrases():
    names = {referent.expressions for referent in sample_referents(sample_captions())}
    assert {("woman", "astronaut", "person"), ("camera",), ("cup", "espresso")} <= names


def test_the_models_train_on_crops_inside_the_regions_that_they_name(tmp_path):
    referents = [r for r in sample_referents(sample_captions()) if "cat" in r.expressions]
    referents += [r for r in sample_referents(sample_captions()) if "cup" in r.expressions]
    task = sample_task(referents, load_profile("smoke"), tmp_path)

    assert task.words == ["animal", "cat", "cup", "espresso"]
    whole = {referent.picture: referent.box for referent in task.test.referents}
    for picture, (x0, y0, x1, y1), _ in task.train.referents:
        left, top, right, bottom = whole[picture]
        assert left < x0 < x1 < right and top < y0 < y1 < bottom
    model = Transfer(task.vectors).fit(task.train.features, task.train.names)
    assert model.score(task.test.features, task.test.names) == 1


def test_figure_2_is_left_out_if_an_encoder_cannot_be_loaded(tmp_path, monkeypatch):
    def no_network(*_):
        raise InputError("Could not load the encoder")

    said = []
    monkeypatch.setattr("octobert.naming.samples.word_vectors", no_network)
    monkeypatch.setattr(object_naming, "say", said.append)
    object_naming.show_figure_2(Study("flickr-cpu", out=tmp_path, recorded=True))
    assert said == ["**Figure 2 is left out.** Could not load the encoder"]
