"""On the CPU a batch is encoded in pieces, each on one thread, and gives what it would give whole."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from tests.helpers import miniatures as mini
from tests.trainables.views.test_encoders import fetched, info
from trainables.views.extraction import Extractor
from trainables.views.features import EndToEnd, FeatureStage
from trainables.views.pieces import in_pieces


@pytest.fixture(autouse=True)
def _two_cores():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


def pieces_of(tokens):
    """The tokens of each piece's rows, and the threads that its operators had."""
    seen = []
    tokens = torch.tensor(tokens)
    joined = in_pieces(lambda rows: seen.append((rows.tolist(), torch.get_num_threads())) or rows, tokens, tokens)
    assert torch.equal(joined, tokens)
    return sorted(seen, reverse=True)


def test_each_core_gets_as_much_and_no_piece_grows_with_the_batch():
    assert pieces_of([64] * 48) == [([64] * 12, 1)] * 4
    assert pieces_of([64] * 640) == [([64] * 16, 1)] * 40
    assert pieces_of([5000] * 3) == [([5000], 1)] * 3


def test_a_few_rows_share_half_of_the_cores():
    assert pieces_of([64]) == [([64], 1)]
    torch.set_num_threads(8)
    assert pieces_of([64]) == [([64], 4)]
    assert pieces_of([64, 64]) == [([64], 2)] * 2


def test_the_pieces_run_side_by_side_in_the_callers_precision_and_without_gradients():
    both = threading.Barrier(2, timeout=30)
    layer = nn.Linear(1, 1)

    def encode(rows):
        both.wait()
        return layer(rows)

    with torch.autocast("cpu", torch.bfloat16):
        features = in_pieces(encode, torch.ones(2, 1), torch.tensor([9, 9]))
    assert features.dtype == torch.bfloat16 and not features.requires_grad


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_ctrl_c_or_an_error_drops_the_waiting_pieces_and_restores_the_threads(error):
    started = []

    def encode(rows):
        started.append(rows)
        time.sleep(0.02)
        if rows == 4 and error is KeyboardInterrupt:
            os.kill(os.getpid(), signal.SIGINT)
        elif rows == 4:
            raise error
        return rows

    with pytest.raises(error):
        in_pieces(encode, torch.arange(200), torch.full((200,), 1024))
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
    assert len(started) < 200


@pytest.mark.parametrize("in_bundle", [False, True])
def test_short_texts_are_not_padded_to_a_long_one_and_any_number_of_cores_agree(tmp_path, in_bundle):
    lengths = torch.tensor([2, 16, 3, 2, 15, 3] * 2)
    rows = torch.randint(2, 10, (12, 16), generator=torch.Generator().manual_seed(0))
    rows[torch.arange(16) >= lengths[:, None]] = 1
    backbone = fetched(mini.roberta(tmp_path), topics=0)
    stage = FeatureStage(backbone=backbone, features=info(rows).model_copy(update={"shape": (8,)}))
    if in_bundle:
        encode = EndToEnd(stage, info(rows), nn.Identity()).eval()
    else:
        encode = Extractor(backbone, info(rows), torch.device("cpu"))
    encoder = encode.encoder if in_bundle else encode.network
    whole = encoder(rows)
    masks = []
    encoder.network.register_forward_pre_hook(lambda *call: masks.append(call[2]["attention_mask"]), with_kwargs=True)
    for cores in (1, 2, 5):
        torch.set_num_threads(cores)
        with torch.no_grad():
            torch.testing.assert_close(encode(rows), whole)
    assert all(mask.float().mean(1).min() >= 0.5 for mask in masks)
