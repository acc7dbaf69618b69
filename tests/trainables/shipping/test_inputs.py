"""One prediction for each example, whatever it comes in."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from torch.utils.data import TensorDataset

from tests.helpers import ROOT
from tests.helpers import miniatures as mini
from trainables import InputError, load_bundle
from trainables.shipping.pyfunc import Model

pytestmark = pytest.mark.quick
SEEDED = settings(derandomize=True, deadline=None, max_examples=60, database=None)
TEXTS = ["red and tall", "slow", "a warm blue"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """A stored bundle for each kind of input. They read 4 x 4 grey images, texts, and five features."""
    found = {}
    for kind, name in {"images": "1", "texts": "1-texts", "features": "1-two-classes"}.items():
        home = tmp_path_factory.mktemp(kind)
        shutil.unpack_archive(ROOT / f"tests/formats/{name}.tar.xz", home, filter="data")
        found[kind] = home / "sweep/best"
    return found


@pytest.fixture(scope="module")
def bundles(folders):
    return {kind: load_bundle(folder) for kind, folder in folders.items()}


def test_a_data_frame_gives_a_row_for_each_of_its_rows(bundles):
    expected = bundles["texts"].predict(TEXTS)
    for frame in (pd.DataFrame({"comment": TEXTS}), pd.DataFrame({"stars": [1, 2, 3], "Text": TEXTS})):
        assert np.array_equal(bundles["texts"].predict(frame), expected)
    x = mini.RANDOM.normal(size=(7, 5))
    expected = bundles["features"].predict(x)
    for container in (pd.DataFrame(x), x.tolist(), torch.tensor(x), TensorDataset(torch.tensor(x)), iter(x)):
        assert np.array_equal(bundles["features"].predict(container), expected)


def test_a_data_frame_whose_input_is_unclear_is_refused(bundles):
    with pytest.raises(InputError, match="Pass the one column"):
        bundles["texts"].predict(pd.DataFrame({"a": TEXTS, "b": TEXTS}))


def test_one_image_gives_one_prediction(bundles, folders, run):
    image = mini.pixels(9, 7, 3)
    expected = bundles["images"].predict([Image.fromarray(image)])
    for form in (image, image / 255, torch.tensor(image).permute(2, 0, 1)[None], Image.fromarray(image)):
        assert np.array_equal(bundles["images"].predict(form), expected)
    np.save("one.npy", image)
    assert len(run("predict", folders["images"], "one.npy")[0].splitlines()) == 2


def test_the_mlflow_model_takes_a_dict(bundles, folders):
    assert np.array_equal(Model(folders["texts"]).predict({"text": TEXTS}), bundles["texts"].predict(TEXTS))
    images = mini.pixels(3, 4, 4, 1)
    assert np.array_equal(Model(folders["images"]).predict({"x": images}), bundles["images"].predict(images))


@pytest.mark.parametrize("name", ["my reviews.csv", "reviews.xlsx", "./reviews", "data/Reviews.TXT"])
def test_a_missing_file_is_not_classified_as_a_text(folders, run, name):
    assert "does not exist" in run("predict", folders["texts"], name, status=2)[1]


def test_every_corrupt_image_is_named_at_once(folders, run):
    for n in range(130):
        mini.picture(Path(f"photos/{n:03}.png"))
    for n in (3, 129):
        Path(f"photos/{n:03}.png").write_bytes(b"\x89PNG")
    message = run("predict", folders["images"], "photos", status=2)[1]
    assert "003.png" in message and "129.png" in message


def test_predictions_replace_only_predictions(folders, run):
    Path("mine.csv").write_text("my,notes\n")
    assert "would be lost" in run("predict", folders["texts"], "slow", "--out=mine.csv", status=2)[1]
    assert Path("mine.csv").read_text() == "my,notes\n"
    for text in ("slow", "tall"):
        run("predict", folders["texts"], text, "--out=new.csv")
    assert list(pd.read_csv("new.csv")["input"]) == ["tall"]


@pytest.mark.slow
@SEEDED
@given(st.lists(st.text(st.characters(codec="utf-8")), max_size=9), st.sampled_from([list, tuple, iter, pd.Series]))
def test_texts_get_a_prediction_each(bundles, texts, container):
    probabilities = bundles["texts"].predict(container(texts), batch_size=4)
    assert len(probabilities) == len(texts) and np.allclose(probabilities.sum(1), 1)


@SEEDED
@given(st.lists(arrays(np.uint8, st.tuples(st.integers(5, 9), st.integers(5, 9), st.sampled_from([1, 3, 4])))))
def test_images_of_any_size_get_a_prediction_each(bundles, images):
    assert len(bundles["images"].predict(images, batch_size=4)) == len(images)


SCALARS = st.none() | st.floats() | st.integers() | st.text("ab.", max_size=3) | st.binary(max_size=2)
ARRAYS = arrays(st.sampled_from([np.uint8, np.float32, bool, "U1"]), array_shapes(min_dims=0, max_dims=5, min_side=0))
ANYTHING = st.recursive(
    SCALARS | ARRAYS, lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text("xy"), inner), max_leaves=6
)


@pytest.mark.slow
@settings(SEEDED, max_examples=200)
@given(st.sampled_from(["images", "texts", "features"]), ANYTHING)
def test_anything_is_predicted_or_refused(bundles, kind, inputs):
    with suppress(InputError):
        assert np.allclose(bundles[kind].predict(inputs).sum(1), 1)
