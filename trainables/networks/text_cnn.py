"""A convolution over word embeddings, max-pooled over the whole text."""

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.networks.base import Network
from trainables.parts.registry import register


@register
class TextCNN(Network):
    name = "text-cnn"
    reads = ("texts",)

    class Options(Network.Options):
        embedding: PositiveInt = 100
        width: PositiveInt = 128
        kernel: PositiveInt = 3
        dropout: float = Field(0.3, ge=0, lt=1)

    options: Options

    def build(self, data: DataInfo) -> nn.Module:
        return _Model(data, self.options)


class _Model(nn.Module):
    def __init__(self, data: DataInfo, options: TextCNN.Options) -> None:
        super().__init__()
        self._padding_id = data.padding_id
        self.embed = nn.Embedding(data.vocabulary, options.embedding, data.padding_id)
        self.embed.weight.data *= 0.1  # unit-sized noise takes many epochs to unlearn
        self.convolve = nn.Conv1d(options.embedding, options.width, options.kernel, padding="same")
        self.head = nn.Sequential(nn.Dropout(options.dropout), nn.Linear(options.width, len(data.classes)))

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = self.convolve(self.embed(tokens).mT).relu() * (tokens != self._padding_id)[:, None]
        return self.head(hidden.max(2).values)
