"""A Keras model that turns a small table of parameters into an augmented batch, on the device."""

import keras
from keras import ops

from ..networks.description import Member
from ..networks.resnet_unet import Tensor, concatenate_neighbor_slice_channels
from .augmentation import augment_intensities
from .click_simulation import compute_click_distances, encode_clicks
from .losses import build_loss_targets_and_weights
from .patch_settings import PatchSettings
from .patch_table import NO_CLICK_MM
from .patches import RunRandom, build_patches, unstack_table


class BatchGenerator(keras.Model):
    """Maps a batch table (see `patch_table`) to inputs, neighbors, targets and loss weights.

    Args:
        member: The network that the batches are for.
        settings: How its patches are sampled.
        slice_count: The number of slices in a batch.
        voxel_count: The length of `voxels`, to which the caller assigns the packed scans.
        seed: Seeds the augmentation.
    """

    def __init__(
        self, member: Member, settings: PatchSettings, slice_count: int, voxel_count: int, seed: int
    ) -> None:
        super().__init__(dtype="float32")
        self.member, self.settings, self.slice_count = member, settings, slice_count
        self.seed_generator = keras.random.SeedGenerator(seed)
        self.voxels = self.add_weight((voxel_count,), "zeros", "int16", trainable=False)
        self.built = True

    def unstack_table(self, tables: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        integers, floats = (ops.reshape(part, (self.slice_count, part.shape[1])) for part in tables)
        return unstack_table(integers, floats)

    def call(self, tables: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        side_pixels, is_vessel_task = self.settings.side_pixels, self.settings.is_vessel_task
        table = self.unstack_table(tables)
        random = RunRandom(table["run"], self.seed_generator)
        voxels = ops.convert_to_tensor(self.voxels)
        batch = build_patches(voxels, table, side_pixels, random, pastes=not is_vessel_task)
        hu, is_tumor_visible = augment_intensities(batch, random, is_vessel_task)
        targets, weights = build_loss_targets_and_weights(
            batch.masks, self.member.target, is_tumor_visible
        )
        low_hu, high_hu = self.member.window_hu
        normalized = (ops.clip(hu, low_hu, high_hu) - low_hu) / (high_hu - low_hu)
        inputs = concatenate_neighbor_slice_channels(normalized[..., None], batch.neighbors)
        if self.member.click_channel_count:
            click = table["click_z_mm"], table["click_y"], table["click_x"]
            positive_mm = compute_click_distances(table, click, side_pixels)
            clicks = encode_clicks(positive_mm, ops.full_like(positive_mm, NO_CLICK_MM))
            inputs = ops.concatenate([inputs, clicks], axis=-1)
        return {
            "inputs": inputs,
            "neighbors": batch.neighbors,
            "targets": targets,
            "weights": weights,
        }
