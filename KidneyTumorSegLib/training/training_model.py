"""A Keras model whose forward pass is a whole training step: augmentation, network and loss."""

from typing import Any

import keras
from keras import ops

from ..networks.description import SLICE_CHANNELS, TUMOR_CHANNEL
from ..networks.resnet_unet import Tensor
from .batch_generator import BatchGenerator
from .click_simulation import click_deepest_error, encode_clicks
from .losses import compute_segmentation_loss
from .patches import RunRandom
from .sampler import count_corrected_slices


class TrainingModel(keras.Model):
    """Maps a batch table to the loss of `network` on the batch that `generator` builds from it."""

    def __init__(self, network: keras.Model, generator: BatchGenerator) -> None:
        super().__init__(dtype="float32")
        self.network, self.generator = network, generator
        self.built = True

    def call(self, tables: tuple[Tensor, Tensor], training: bool = False) -> Tensor:
        batch, table = self.generator(tables), self.generator.unstack_table(tables)
        inputs = batch["inputs"]
        if self.generator.settings.simulates_clicks:
            inputs = self._add_corrective_clicks(batch, table)
        logits = self.network([inputs, batch["neighbors"]], training=training)
        run_indices, target = table["run"][:, 0, 0], self.generator.member.target
        return compute_segmentation_loss(
            logits, batch["targets"], batch["weights"], run_indices, target
        )

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        return y_pred

    def _add_corrective_clicks(self, batch: dict[str, Tensor], table: dict[str, Tensor]) -> Tensor:
        """Return the inputs with clicks in the network's own errors on the first slices."""
        count = count_corrected_slices(self.generator.slice_count)
        first = {name: tensor[:count] for name, tensor in batch.items()}
        table = {name: column[:count] for name, column in table.items()}
        logits = self.network([first["inputs"], first["neighbors"]], training=False)
        predicted = ops.stop_gradient(logits[..., TUMOR_CHANNEL]) > 0
        expected = first["targets"][..., TUMOR_CHANNEL] > 0.5
        is_scored = first["weights"][..., TUMOR_CHANNEL]
        random = RunRandom(table["run"], self.generator.seed_generator)
        positive_mm, negative_mm = (
            click_deepest_error(ops.cast(errors, "float32") * is_scored, table, random)
            for errors in (expected & ~predicted, predicted & ~expected)
        )
        slices, clicks = (
            first["inputs"][..., :SLICE_CHANNELS],
            first["inputs"][..., SLICE_CHANNELS:],
        )
        clicks = ops.maximum(clicks, encode_clicks(positive_mm, negative_mm))
        return ops.concatenate(
            [ops.concatenate([slices, clicks], axis=-1), batch["inputs"][count:]]
        )
