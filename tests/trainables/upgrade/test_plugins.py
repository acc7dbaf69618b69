import pytest

from tests.helpers import warm

FIRST_PLUGIN = """
import trainables.smooth
import trainables.tensor_files as files
from trainables import metrics, seeding
from trainables.composition import compose
from trainables.criterion import PeacockLoss
from trainables.data.published import Download, Published
from trainables.extras import require
from trainables.head import intercept, last_linear
from trainables.locations import cache_home
from trainables.metrics import BINS, Bins, checked, equal_mass_edges, equal_width_edges, evaluate
from trainables.mixing import assemble
from trainables.models import small_cnn
from trainables.models.base import Network
from trainables.models.pretrained import IMAGENET, ZooNetwork, for_images
from trainables.models.torchvision import Torchvision
from trainables.options import Range, Strict
from trainables.part import Part
from trainables.peers import gather
from trainables.plugins import Plugin
from trainables.pretrained import load_matching
from trainables.recipe import Recipe
from trainables.registry import register
from trainables.scores import METRICS

assert (register, PeacockLoss, evaluate) == (trainables.register, trainables.PeacockLoss, trainables.evaluate)
assert Network is trainables.Network and small_cnn.SmallCNN is Network.named("small-cnn")
print(files.to_bytes.__name__, metrics.top_label.__name__, seeding.__name__, trainables.smooth.__name__)
"""
PROGRAM = """
import sys
from importlib.util import find_spec
import trainables.metrics
from trainables.parts.plugins import Plugin
from trainables.upgrade import load_plugin

print(find_spec("trainables.registry"), hasattr(trainables.metrics, "top_label"))
load_plugin(Plugin("first.py", sys.argv[1]))
"""


@pytest.mark.slow
def test_the_first_module_paths_are_there_for_a_plugin_and_not_before():
    expected = ["None False", "to_bytes top_label trainables.support.seeding trainables.metrics.smooth"]
    assert warm.printed(PROGRAM, FIRST_PLUGIN).splitlines() == expected
