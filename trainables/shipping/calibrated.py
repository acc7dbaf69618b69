"""A network and its calibrator as one module."""

from itertools import chain

import torch
from torch import Tensor, nn

from trainables.calibrators.base import Calibrator
from trainables.networks.classifier import Classifier
from trainables.shipping.manifest import Manifest


class CalibratedModel(nn.Module):
    """From stored rows to probabilities, with the classes last. It passes ``torch.export``.

    The rows are N x H x W x C uint8 images, token ids or features. Without a network they are logits.
    """

    def __init__(self, classifier: Classifier | None, calibrator: Calibrator, manifest: Manifest) -> None:
        super().__init__()
        self.classifier = classifier
        self.calibrator = calibrator
        self.zeros = manifest.zeros
        self.adjustment = manifest.adjustment

    def forward(self, rows: Tensor, features: Tensor | None = None) -> Tensor:
        if self.classifier is None:
            return self.calibrate(rows, features)
        logits, features = self.classifier(rows, self.calibrator.needs_features)
        logits = logits.movedim(1, -1)
        return self.calibrate(logits.flatten(0, -2), features).reshape(logits.shape)

    def calibrate(self, logits: Tensor, features: Tensor | None) -> Tensor:
        """Unless a floor was fitted for zeros, a class whose logit is ``-inf`` stays impossible."""
        device = next(chain(self.calibrator.parameters(), self.calibrator.buffers()), logits).device
        logits = logits.to(device).float()
        features = None if features is None else features.to(device).float()
        if self.zeros:
            return self.adjustment(self.calibrator(self.zeros.lifted(logits), features)).double().softmax(1)
        impossible = logits.isneginf()
        lowest = logits.masked_fill(impossible, torch.inf).amin(1, keepdim=True)
        calibrated = self.adjustment(self.calibrator(torch.where(impossible, lowest, logits), features))
        return calibrated.double().masked_fill(impossible, -torch.inf).softmax(1)
