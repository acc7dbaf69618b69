"""Every input is used as its author meant, or counted as skipped, or refused with the cause."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from tests.helpers import miniatures as mini
from tests.helpers.reading import load, rows
from trainables import InputError


def table(tmp_path, header, lines, name="t.csv"):
    (tmp_path / name).write_text("\n".join([header, *lines]) + "\n")
    return tmp_path / name


def examples(data):
    return sum(data.info.sizes[name] for name in ("train", "calib", "val", "test"))


def notes(data):
    return " ".join(data.info.notes)


@pytest.mark.parametrize("strays", [(10, 51), (0, 99), (98,), (3, 4, 5)])
def test_unclosed_quotation_marks_in_a_tsv_lose_no_row(tmp_path, strays):
    lines = [('"' if n in strays else "") + f"text {n}\t{'ab'[n % 2]}" for n in range(100)]
    assert examples(load(path=table(tmp_path, "text\tlabel", lines, "t.tsv"))) == 100


def test_stray_quotation_marks_that_pair_up_in_a_csv_are_refused_by_line(tmp_path):
    lines = [{10: '"open,a', 51: 'shut",b'}.get(n, f"text {n},{'ab'[n % 2]}") for n in range(100)]
    with pytest.raises(InputError, match="line 12"):
        load(path=table(tmp_path, "text,label", lines))


@pytest.mark.parametrize(
    "header, setting", [("file,review,label", "input_column"), ("text,class,target", "label_column")]
)
def test_two_columns_that_fit_one_role_are_asked_about(tmp_path, header, setting):
    path = table(tmp_path, header, [f"some {n},word {n % 2},{n % 2}" for n in range(40)])
    with pytest.raises(InputError, match=f"data.{setting}=NAME"):
        load(path=path)
    chosen = header.split(",")[1]
    assert f"'{chosen}' as the" in notes(load(path=path, **{setting: chosen}))


def test_the_columns_used_and_ignored_are_named(tmp_path):
    path = table(tmp_path, "age,sex,bmi,comment,label", [f"{n},f,22,well {n},{n % 2}" for n in range(40)])
    assert "'comment' as the input, 'label' as the label. Ignored: 'age', 'sex', 'bmi'." in notes(load(path=path))


@pytest.mark.parametrize("form", ["ISIC_{:07}", "scans/{}.dcm", "IMG_{}.HEIC"])
def test_names_of_images_are_never_taken_for_texts(tmp_path, form):
    path = table(tmp_path, "image,target", [f"{form.format(n)},{n % 2}" for n in range(40)])
    with pytest.raises(InputError, match=r"not image files|cannot be read"):
        load(path=path)


def test_image_bytes_in_a_parquet_file_are_never_taken_for_texts(tmp_path):
    Image.new("L", (4, 4)).save(content := io.BytesIO(), "PNG")
    images = [{"bytes": content.getvalue(), "path": f"{n}.png"} for n in range(40)]
    pd.DataFrame({"image": images, "label": np.arange(40) % 2}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="holds bytes"):
        load(path=tmp_path / "t.parquet")


@pytest.mark.parametrize("ending", ["\n", ""])
def test_joined_exports_read_as_the_clean_file_does(tmp_path, ending):
    lines = [f"text {n},{'ab'[n % 2]}" for n in range(60)]
    exports = ("\ufefftext,label\n" + "\n".join(lines[start : start + 10]) + ending for start in range(0, 60, 10))
    (tmp_path / "joined.csv").write_text("".join(exports))
    joined = load(path=tmp_path / "joined.csv")
    assert joined.info.fingerprint == load(path=table(tmp_path, "text,label", lines)).info.fingerprint
    assert "65 rows besides its header, 60 used and 5 skipped (5 repeating the header)" in notes(joined)


@pytest.mark.parametrize(
    "labels, note",
    [
        (["billing", "login", "billing login", "login billing"], "several in one"),
        (["billing", "login", "billing+login"], "several in one"),
        (["1", "1.000", "01"], "the same number"),
        (["yes", "no", "N/A"], "missing label"),
    ],
)
def test_labels_that_may_not_mean_what_they_seem_get_a_note(tmp_path, labels, note):
    path = table(tmp_path, "text,label", [f"text {n},{labels[n % len(labels)]}" for n in range(60)])
    assert note in notes(load(path=path))


def test_folders_and_class_names_that_differ_in_case_are_different_classes(tmp_path):
    np.savez(tmp_path / "a.npz", x=mini.pixels(40, 3), y=np.arange(40) % 4, classes=list("ABab"))
    for path in (mini.class_folders(tmp_path / "letters", "ABab"), tmp_path / "a.npz"):
        info = load(path=path).info
        assert info.classes == tuple("ABab") and len(set(info.class_counts)) == 1


@pytest.mark.parametrize("stray", [1.0000001, 1.02, -0.01])
def test_one_pixel_just_out_of_range_changes_no_other(tmp_path, stray):
    x = mini.pixels(40, 8, 8, 3) / 255
    read = []
    for name, value in {"clean": round(stray), "stray": stray}.items():
        x[0, 0, 0, 0] = value
        np.savez(tmp_path / name, x=x, y=np.arange(40) % 2)
        read.append(load(path=tmp_path / f"{name}.npz").info.fingerprint)
    assert read[0] == read[1]


def test_whatever_pillow_reads_is_used_and_the_rest_is_counted(tmp_path):
    mini.class_folders(tmp_path, "ab")
    for name, kind in {"x.jfif": "JPEG", "x.avif": "AVIF", "no ending": "PNG"}.items():
        mini.picture(tmp_path / "a" / name, format=kind)
    for name in ("a/x.HEIC", "b/.DS_Store", "README.txt"):
        (tmp_path / name).write_text("something else")
    data = load(path=tmp_path)
    assert examples(data) == 23
    assert "26 files: 23 used and 3 skipped" in notes(data) and "a/x.HEIC" in notes(data)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_jpeg_with_a_tag_of_the_wrong_type_is_used_or_else_named(tmp_path, is_damaged):
    """An orientation that is text is ignored. A turned image's tags are written again, and its resolution cannot be."""
    orientation_as_text = b"\0\x01" + b"\x01\x12\0\x02\0\0\0\x026\0\0\0"
    resolution_as_text = b"\0\x02" + b"\x01\x12\0\x03\0\0\0\x01\0\x06\0\0" + b"\x01\x1a\0\x02\0\0\0\x02a\0\0\0"
    tags = resolution_as_text if is_damaged else orientation_as_text
    mini.picture(mini.class_folders(tmp_path, "ab") / "a/odd.jpg", exif=b"Exif\0\0MM\0*\0\0\0\x08" + tags + bytes(4))
    if is_damaged:
        with pytest.raises(InputError, match=r"1 image\(s\) cannot be read.*\n.*odd\.jpg"):
            load(path=tmp_path)
    else:
        assert examples(load(path=tmp_path)) == 21


def test_split_folders_without_class_folders_are_no_classes(tmp_path):
    with pytest.raises(InputError, match="class folders are missing"):
        load(path=mini.class_folders(tmp_path / "flat", ["train", "test"]))
    mini.class_folders(tmp_path / "half/train")
    assert "val/, whose class folders are missing" in notes(load(path=mini.class_folders(tmp_path / "half", ["val"])))


SCRIPTS = {
    "Chinese": ("的一是在不了有和人这中大为上个国我以要他", "喜欢", "讨厌"),
    "Japanese": ("あいうえおかきくけこさしすせそたちつてと", "最高", "残念"),
    "Thai": ("กขคงจฉชซญดตถทนบปผพฟม", "รอ", "ลย"),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_word_in_a_script_without_spaces_is_learned(run, tmp_path, script):
    filler, *words = SCRIPTS[script]
    lines = []
    for n in range(400):
        before, after = ("".join(mini.RANDOM.choice(list(filler), 8)) for _ in range(2))
        lines.append(f"{before}{words[n % 2]}{after},{n % 2}")
    path = table(tmp_path, "text,label", lines)
    flags = ["--preset=texts", "--epochs=4", "--finalists=0", "--components=dual", "--set=data.max_tokens=20"]
    _, err = run("sweep", "baselines", "--methods=ce", "--data", path, "--out=s", *flags)
    assert "Identical" not in err
    assert pd.read_csv("s/results.csv").query("split == 'test'")["accuracy"].min() > 0.95


def test_different_texts_with_the_same_tokens_are_not_called_identical(tmp_path):
    data = load(path=table(tmp_path, "text,label", [f"a b c d {n},{n % 2}" for n in range(40)]), max_tokens=4)
    assert len(torch.cat([rows(data, "train"), rows(data, "test")]).unique(dim=0)) == 1
    assert "Identical" not in notes(data)
