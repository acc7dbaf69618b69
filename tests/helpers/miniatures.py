"""Tiny copies of each data set in its publisher's layout. Each function fills a folder."""

import csv
import pickle

import numpy as np
import pandas as pd
from PIL import Image
from scipy.io import savemat

from trainables.support.seeding import seeded

RANDOM = np.random.default_rng(0)
WORDS = ["red", "green", "blue", "tall", "small", "quick", "slow", "warm"]


def pixels(*shape):
    return RANDOM.integers(256, size=shape, dtype=np.uint8)


def picture(path, size=(12, 12), array=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(*size, 3) if array is None else array).save(path, **options)


def class_folders(root, classes="abc", count=10, suffix=".png"):
    for name in classes:
        for index in range(count):
            picture(root / name / f"{index}{suffix}")
    return root


def sentence():
    return " ".join(RANDOM.choice(WORDS, 12))


def cifar(root, hundred=False, per_batch=12):
    folder = root / ("cifar-100-python" if hundred else "cifar-10-batches-py")
    prefix = "fine_" * hundred
    folder.mkdir(parents=True)
    sizes = (
        {"train": 60, "test": 10}
        if hundred
        else {"test_batch": 10} | {f"data_batch_{n}": per_batch for n in range(1, 6)}
    )
    for name, n in sizes.items():
        batch = {"data": pixels(n, 3072), f"{prefix}labels": [index % 2 for index in range(n)]}
        (folder / name).write_bytes(pickle.dumps(batch, protocol=4))
    (folder / ("meta" if hundred else "batches.meta")).write_bytes(
        pickle.dumps({f"{prefix}label_names": ["cat", "dog"]})
    )


def cifar_c(root, hundred=False):
    cifar(root, hundred)
    (folder := root / f"CIFAR-{100 if hundred else 10}-C").mkdir()
    np.save(folder / "labels.npy", np.arange(50, dtype=np.uint8) % 2)
    np.save(folder / "fog.npy", pixels(50, 32, 32, 3))


def tiny_imagenet(root):
    base = root / "tiny-imagenet-200"
    classes = ["n01", "n02"]
    for name in classes:
        class_folders(base / "train" / name, ["images"], 4, ".JPEG")
    class_folders(base / "val", ["images"], 4, ".JPEG")
    (base / "val/val_annotations.txt").write_text(
        "".join(f"{n}.JPEG\t{classes[n % 2]}\t0\t0\t9\t9\n" for n in range(4))
    )
    for severity in "12":
        class_folders(root / "Tiny-ImageNet-C/fog" / severity, classes, 2, ".JPEG")


def svhn(root):
    for name in ("train", "test"):
        savemat(
            root / f"{name}_32x32.mat",
            {"X": pixels(32, 32, 3, 40), "y": np.arange(40, dtype=np.uint8)[:, None] % 10 + 1},
        )


def pacs(root):
    for domain in ("photo", "art_painting", "cartoon", "sketch"):
        class_folders(root / "kfold" / domain, ["dog", "horse"], 10 if domain == "photo" else 2, ".jpg")


def mendeley(root):
    for split in ("train", "test"):
        class_folders(root / "chest_xray" / split, ["NORMAL", "PNEUMONIA"], suffix=".jpeg")


def newsgroups(root):
    for split in ("train", "test"):
        for group in ("sci.med", "rec.autos"):
            (folder := root / f"20news-bydate-{split}" / group).mkdir(parents=True)
            for index in range(10):
                (folder / str(index)).write_bytes(f"Newsgroups: {group}\n\n{sentence()} café".encode("latin-1"))


def masks(root, void=255):
    for split in ("train", "val", "test"):
        for index in range(4):
            mask = pixels(32, 48) % 5
            mask[:8] = void
            picture(root / split / "images" / f"{index}.jpg", (32, 48))
            picture(root / split / "masks" / f"{index}.png", array=mask)


def _wilds(root, name, version):
    (folder := root / f"{name}_v{version}").mkdir()
    (folder / f"RELEASE_v{version}.txt").touch()
    return folder


def camelyon17(root):
    folder = _wilds(root, "camelyon17", "1.0")
    n = np.arange(32)
    table = {"patient": "004", "node": 1, "x_coord": n, "y_coord": 0, "tumor": n % 2, "slide": n // 8}
    table |= {"center": [0] * 24 + [1] * 4 + [2] * 4, "split": [0] * 16 + [1] * 8 + [0] * 8}
    pd.DataFrame(table).to_csv(folder / "metadata.csv")
    for x in n:
        picture(folder / f"patches/patient_004_node_1/patch_patient_004_node_1_x_{x}_y_0.png")


def iwildcam(root):
    folder = _wilds(root, "iwildcam", "2.0")
    n = np.arange(30)
    table = {"split": np.repeat(["train", "id_val", "id_test", "val", "test"], 6), "filename": [f"{i}.jpg" for i in n]}
    table |= {"y": n % 2, "location_remapped": n // 6, "sequence_remapped": n, "datetime": "2013-06-05 05:44:19.000"}
    pd.DataFrame(table).to_csv(folder / "metadata.csv")
    for index in n:
        picture(folder / f"train/{index}.jpg", array=pixels(9, 14) if index % 3 else None)  # night pictures are grey


def fmow(root):
    folder = _wilds(root, "fmow", "1.1")
    old = "2011-02-07T02:48:56.643Z"
    middle = "2013-10-05T02:27:17Z"
    new = "2016-03-01T10:00:00Z"
    rows = [("seq", old), ("train", old), ("val", old), ("test", old), ("val", middle), ("test", new)]
    table = pd.DataFrame([row for row in rows for _ in range(6)], columns=["split", "timestamp"])
    table.assign(category=["airport", "zoo"] * 18, country_code="FRA").to_csv(folder / "rgb_metadata.csv")
    pd.DataFrame({"alpha-3": ["FRA"], "region": ["Europe"]}).to_csv(folder / "country_code_mapping.csv")
    for index in range(36):
        picture(folder / f"images/rgb_img_{index}.png")


def amazon(root):
    folder = _wilds(root, "amazon", "2.1")
    n = np.arange(60)
    table = {"reviewerID": [f"u{i // 5}" for i in n], "asin": "B1", "reviewTime": "01 1, 2015", "unixReviewTime": 1}
    table |= {"reviewText": [sentence() for _ in n], "summary": "", "verified": True, "category": "Books"}
    table |= {"reviewYear": 2015, "overall": n % 5 + 1}
    pd.DataFrame(table).to_csv(folder / "reviews.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    (folder / "splits").mkdir()
    pd.DataFrame({"split": n // 10 - 1}).to_csv(folder / "splits/user.csv", index=False)


def civilcomments(root):
    folder = _wilds(root, "civilcomments", "1.0")
    n = np.arange(24)
    columns = "male female LGBTQ christian muslim other_religions black white identity_any severe_toxicity obscene "
    table = dict.fromkeys((columns + "threat insult identity_attack sexual_explicit").split(), n % 3 / 2)
    table |= {
        "comment_text": [sentence() for _ in n],
        "toxicity": n % 2 * 0.8,
        "split": np.repeat(["train", "val", "test"], 8),
    }
    pd.DataFrame(table).to_csv(folder / "all_data_with_identities.csv")


def roberta(folder):
    """A RoBERTa of a few hundred weights, saved as the hub's are."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast, RobertaConfig, RobertaModel

    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(["<unk>", "<pad>", *WORDS])}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", model_max_length=16).save_pretrained(folder)
    config = RobertaConfig(
        vocab_size=10, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    config.initializer_range = 0.5  # so that its outputs depend on the text
    with seeded("roberta"):
        RobertaModel(config).save_pretrained(folder)
    return folder


def dinov2(folder):
    """Likewise, for images."""
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, image_size=16, patch_size=4)
    config.initializer_range = 0.2
    with seeded("dinov2"):
        Dinov2Model(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"size": 16}')
    return folder


def tinted(path, count=90):
    """An .npz of images whose class is their brightest channel."""
    y = np.arange(count) % 3
    x = pixels(count, 8, 8, 3) // 2 + 120 * np.eye(3, dtype=np.uint8)[y][:, None, None]
    np.savez(path, x_train=x[30:], y_train=y[30:], x_test=x[:30], y_test=y[:30])
    return x[:30]


def patients(count):
    """A table whose label follows from a curve in one number and from a category."""
    age = RANDOM.integers(20, 90, count)
    ward = RANDOM.choice(["north", "south", "east"], count)
    columns = {
        "record_id": RANDOM.permutation(10 * count)[:count],
        "age": age,
        "dose": np.where(RANDOM.random(count) < 0.1, np.nan, 3 * RANDOM.random(count)).round(2),
        "ward": ward,
        "admitted": [f"2024-{month:02}-{day:02}" for month, day in RANDOM.integers(1, 13, (count, 2))],
        "ill": np.where((abs(age - 55) > 20) | (ward == "east"), "yes", "no"),
    }
    return pd.DataFrame(columns)


def tickets(count):
    """A table whose label needs both its text and its other columns. Some of each are empty."""
    is_angry, age = RANDOM.random(count) < 0.5, RANDOM.integers(20, 90, count)
    filler = [" ".join(RANDOM.choice(WORDS[2:], 11)) for _ in range(count)]
    notes = [f"{WORDS[int(angry)]} {WORDS[int(angry)]} {rest}" for angry, rest in zip(is_angry, filler, strict=True)]
    columns = {
        "note": np.where(np.arange(count) % 17 == 3, "", notes),
        "age": np.where(np.arange(count) % 13 == 5, np.nan, age),
        "ward": RANDOM.choice(["north", "south"], count),
        "label": np.char.add(np.where(is_angry, "angry-", "calm-"), np.where(age > 55, "old", "young")),
        "split": np.where(np.arange(count) < count // 5, "test", "train"),
    }
    return pd.DataFrame(columns)
