import codecs
import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from tests.helpers import miniatures as mini
from tests.helpers.commands import QUICK, results, summary
from tests.helpers.reading import load, rows
from trainables import InputError
from trainables.data.images import Images

TABLE = [["text", "label"], *([f"Café n°{n}; très, bien", "ab"[n % 2]] for n in range(20))]


def write_table(path, table=TABLE, delimiter=",", before="", between="\n", encoding="utf-8"):
    lines = (delimiter.join(f'"{cell}"' for cell in row) for row in table)
    path.write_bytes((before + between.join(lines) + "\n").encode(encoding))
    return path


def image_table(root):
    paths = sorted(mini.class_folders(root / "pictures").glob("*/*"))
    return write_table(
        root / "t.csv", [["Path", "Class"], *([path.relative_to(root), path.parent.name] for path in paths)]
    )


def arrays(root, x):
    np.savez(root / "a.npz", x=x, y=np.arange(40) % 2)
    return root / "a.npz"


@pytest.mark.parametrize(
    "make, preset, understood",
    [
        (
            lambda root: mini.class_folders(root / "pets"),
            "images",
            "12 x 12 x 3 images in 3 classes (in train: a 6, b 6, c 6)",
        ),
        (image_table, "images", "12 x 12 x 3 images in 3 classes"),
        (lambda root: write_table(root / "t.csv"), "texts", "texts of up to 200 tokens in 2 classes"),
        (lambda root: arrays(root, mini.pixels(40, 3, 8, 8) / 255), "images", "8 x 8 x 3 images"),
        (lambda root: arrays(root, mini.pixels(40, 7) * 100.0), "arrays", "7 features in 2 classes"),
    ],
)
def test_a_path_alone_is_enough(run, tmp_path, make, preset, understood):
    path = make(tmp_path)
    _, err = run("sweep", "baselines", "--methods=peacock", "--data", path, *QUICK)
    assert err.startswith(f"baselines on {preset}") and understood in err
    assert summary(Path("sweeps", path.stem))["trials"]["finished"] == 2


def test_another_sites_classes_are_matched_by_name(tmp_path):
    train = mini.class_folders(tmp_path / "train")
    site = mini.class_folders(tmp_path / "site", ["a", "C", ".ipynb_checkpoints"], 2)
    assert load(path=train, shift=[site]).targets("shift/site").sort().values.tolist() == [0, 0, 2, 2]
    mini.class_folders(site, "d", 1)
    with pytest.raises(InputError, match="the class 'd'"):
        load(path=train, shift=[site])


def test_given_splits_are_kept_and_duplicates_across_them_are_noted(tmp_path):
    for split, count in {"Train": 5, "valid": 4, "test": 3}.items():
        mini.class_folders(tmp_path / split, count=count)
    info = load(path=tmp_path, generated_shift=False).info
    assert (info.sizes, info.notes) == ({"train": 15, "calib": 6, "val": 6, "test": 9}, ())
    shutil.copy(tmp_path / "Train/a/0.png", tmp_path / "test/a/copy.png")
    assert "1 of test in train" in load(path=tmp_path, generated_shift=False).info.notes[0]


def test_odd_images_decode_to_what_a_viewer_shows(tmp_path):
    upright = np.zeros((8, 8, 3), np.uint8)
    upright[:4] = 200
    exif = Image.Exif()
    exif[0x0112] = 6
    mini.picture(tmp_path / "turned.png", array=np.rot90(upright).copy(), exif=exif)
    mini.picture(tmp_path / "grey.png", array=upright[..., 0])
    mini.picture(tmp_path / "deep.png", array=upright[..., 0].astype(np.uint16) * 257)
    mini.picture(tmp_path / "opaque.png", array=np.dstack([upright, np.full((8, 8), 255, np.uint8)]))
    mini.picture(tmp_path / "wide.png", array=np.tile(upright, (1, 3, 1)))
    paths = list(map(str, tmp_path.iterdir()))
    assert all(np.array_equal(image, upright) for image in Images(paths, (8, 8, 3))[torch.arange(5)])
    mini.picture(tmp_path / "clear.png", array=np.zeros((8, 8, 4), np.uint8))
    assert (Images([tmp_path / "clear.png"], (8, 8, 3))[torch.arange(1)] == 255).all()


def test_hidden_files_are_skipped_and_unreadable_ones_all_listed(tmp_path):
    mini.class_folders(tmp_path)
    mini.picture(tmp_path / "a/UPPER.JPG", (40, 25))
    (tmp_path / "a/._0.png").write_text("a resource fork")
    (tmp_path / "b/notes.txt").write_text("not an image")
    assert sum(load(path=tmp_path, generated_shift=False).info.sizes.values()) == 31

    (tmp_path / "a/empty.png").touch()
    (tmp_path / "b/cut.png").write_bytes((tmp_path / "b/0.png").read_bytes()[:100])
    Image.new("1", (9000, 9000)).save(tmp_path / "c/huge.png")
    with pytest.raises(InputError, match=r"3 image\(s\) cannot be read") as error:
        load(path=tmp_path)
    assert all(text in str(error.value) for text in ("empty.png", "cut.png", "huge.png: 9000 x 9000 is over the limit"))


def test_a_rare_class_is_named(tmp_path):
    mini.class_folders(mini.class_folders(tmp_path), ["yeti"], 2)
    with pytest.raises(InputError, match="'yeti' has 2 example"):
        load(path=tmp_path)


def test_streaming_gives_the_same_results_as_the_cache(run, tmp_path):
    sweep = [
        "sweep",
        "baselines",
        "--methods=peacock",
        "--data",
        mini.class_folders(tmp_path / "pets", count=20),
        *QUICK,
    ]
    run(*sweep, "--out=cached")
    assert "every epoch reads it from its files" in run(*sweep, "--out=streamed", "--set=data.cache_gb=0")[1]
    assert results(Path("streamed")) == results(Path("cached"))


def test_files_are_decoded_once_until_they_change(tmp_path, monkeypatch):
    table = image_table(tmp_path)
    first = load(path=table).info.fingerprint
    with monkeypatch.context() as patch:
        patch.setattr(Images, "_decode", None)
        assert len(rows(load(path=table), "train")) == 18
    mini.picture(tmp_path / "pictures/a/0.png")
    assert load(path=table).info.fingerprint != first


@pytest.mark.parametrize(
    "form",
    [
        {"delimiter": ";"},
        {"delimiter": "\t"},
        {"before": codecs.BOM_UTF8.decode()},
        {"before": "Reviews, spring\n\n"},
        {"between": "\r\n,\r\n\r\n"},
        {"encoding": "utf-16"},
        {"encoding": "cp1252"},
        {"table": [[" TEXT", "Label "], *TABLE[1:-1], [TABLE[-1][0], "B"]]},
    ],
    ids=str,
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    clean = load(path=write_table(tmp_path / "clean.csv")).info
    assert load(path=write_table(tmp_path / "saved.csv", **form)).info.fingerprint == clean.fingerprint


def test_parquet_and_gzip_read_as_csv_does(tmp_path):
    clean = write_table(tmp_path / "t.csv")
    pd.read_csv(clean).to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(clean.read_bytes()))
    assert len({load(path=path).info.fingerprint for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize(
    "content, message",
    [
        ("body,stars\nfine,3", "data.label_column=NAME"),
        ("text,label\nfine,a\nlost,", "line 3: the label is empty"),
        ("text,label\nwell, then,a", "line 2: more cells"),
        ('text,label\n"open,a\nfine,b', "quotation marks"),
        ("text,label,split\nfine,a,holdout", "the split is 'holdout'"),
        ("text,label,split,patient\nx,a,train,7\ny,b,test,7", "group '7' is in both train and test"),
        ("text,label,Label\nx,a,b", "two columns"),
        ("text,label\n", "no rows"),
    ],
)
def test_a_faulty_table_is_explained(tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        load(path=tmp_path / "t.csv")


def test_numbers_as_labels_keep_their_numeric_order(tmp_path):
    table = [["text", "label"], *([f"word{n}", ["10", "2", "2.0", "1"][n % 4]] for n in range(40))]
    assert load(path=write_table(tmp_path / "t.csv", table)).info.classes == ("1", "2", "10")


def test_domains_that_are_not_trained_on_become_shifts(tmp_path):
    table = [[f"word{n}", n % 2, "test" if n >= 60 else "train", ["books", "dvd", "toys"][n % 3]] for n in range(90)]
    path = write_table(tmp_path / "t.csv", [["text", "label", "split", "domain"], *table])
    assert "pooled" in load(path=path).info.notes[1]
    sizes = load(path=path, train_domains=["Books"]).info.sizes
    assert sizes == {"train": 16, "calib": 2, "val": 2, "test": 10, "shift/dvd": 10, "shift/toys": 10}
