import random
from collections import Counter

import numpy as np

from octobert.core.settings import WorldSettings
from octobert.data import Picture, generate_world, open_image
from octobert.data.scenes import draw, lay_out, plural
from octobert.data.world import describe

SCENES = [lay_out(128, random.Random(seed)) for seed in range(1500)]


def test_the_same_seed_gives_the_same_world(tmp_path):
    def world(seed, folder):
        settings = WorldSettings(scenes=20, captions_per_scene=2, size=64, seed=seed)
        corpus = generate_world(settings, tmp_path / folder)
        return [c.text for c in corpus.captions], [
            open_image(p.path).tobytes() for p in corpus.pictures
        ]

    assert world(0, "a") == world(0, "b") == world(0, "a")
    assert all(ours != other for ours, other in zip(world(0, "a"), world(1, "a"), strict=True))


def test_boxes_are_exact():
    for seed, scene in enumerate(SCENES[:40]):
        ground = np.array(draw([], 128, random.Random(seed)))
        ink = (np.array(draw(scene, 128, random.Random(seed))) != ground).any(axis=-1)
        for x0, y0, x1, y1 in (box for cluster in scene for box in cluster.boxes):
            inside = ink[y0:y1, x0:x1]
            assert all(edge.any() for edge in (inside[0], inside[-1], inside.T[0], inside.T[-1]))
            inside[:] = False
        assert not ink.any()


def test_each_phrase_fits_the_things_in_its_boxes_and_no_others():
    for seed, scene in enumerate(SCENES):
        caption = describe(scene, Picture("1", None, 128, 128, "train"), random.Random(seed))
        for phrase in caption.phrases:
            lemmas = {w.lemma for w in caption.words if phrase.start <= w.start < phrase.end}
            (fits,) = [
                c for c in scene if lemmas <= {c.kind.name, c.kind.hypernym, c.colour, c.size}
            ]
            assert [caption.picture.to_pixels(box) for box in phrase.boxes] == fits.boxes
            assert caption.text[: phrase.end].endswith(
                tuple(plural(lemma) if len(fits.boxes) > 1 else lemma for lemma in lemmas)
            )


def test_the_vocabulary_has_a_long_tail_and_the_scenes_have_distractors():
    counts = sorted(Counter(c.kind.name for scene in SCENES for c in scene).values())
    assert len(counts) >= 72 and counts[-1] > 8 * counts[0]
    alike = [scene for scene in SCENES if len({c.kind.look for c in scene}) < len(scene)]
    assert len(alike) > len(SCENES) / 4
