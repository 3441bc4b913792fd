"""The paper's training batches: whole slices, two with a kidney for each one without."""

import numpy as np
from scipy import ndimage

from ..image.volume import Array
from ..networks.description import Target
from ..terminology.labels import CYST, KIDNEY, TUMOR
from .paper_cache import IMAGE_PLANE

POSITIVE_FRACTION = 2 / 3
MAX_SHIFT = MAX_ZOOM = 0.15
# Of the paper's 250 epochs; a shorter run keeps the proportions.
VERTICAL_FLIPS_UNTIL = 135 / 250
ZOOM_FROM = {"K/T": 150 / 250, "KT/T": 200 / 250}


class SliceSampler:
    """Draws whole slices from arrays `[plane, slice, row, column]`."""

    def __init__(self, stacks: list[Array], target: Target) -> None:
        self._target = target
        self.positive: list[Array] = []
        self.negative: list[Array] = []
        for stack in stacks:
            for planes in stack.swapaxes(0, 1):
                (self.positive if planes[KIDNEY:].any() else self.negative).append(planes)

    def draw_batch(
        self, count: int, completed_fraction: float, random: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return inputs and targets. The augmentation depends on `completed_fraction`."""
        chosen = []
        for _ in range(count):
            positive = not self.negative or random.random() < POSITIVE_FRACTION
            pool = self.positive if positive else self.negative
            chosen.append(
                self._augment_slice(pool[random.integers(len(pool))], completed_fraction, random)
            )
        return self.stack_batch(chosen)

    def stack_batch(self, slices: list[Array]) -> tuple[Array, Array]:
        planes = np.array(slices, np.float32).swapaxes(0, 1) / 255
        first = planes[KIDNEY] + planes[CYST] + (planes[TUMOR] if self._target == "KT/T" else 0)
        return planes[IMAGE_PLANE, ..., None], np.stack([first, planes[TUMOR]], axis=-1).clip(0, 1)

    def _augment_slice(
        self, planes: Array, completed_fraction: float, random: np.random.Generator
    ) -> Array:
        vertical, horizontal, shifted, zoomed = random.random(4) < 0.5
        if vertical and completed_fraction < VERTICAL_FLIPS_UNTIL:
            planes = planes[:, ::-1]
        if horizontal:
            planes = planes[:, :, ::-1]
        size = planes.shape[1]
        shift = np.rint(random.uniform(-MAX_SHIFT, MAX_SHIFT, 2) * size) * shifted
        zoomed &= completed_fraction >= ZOOM_FROM[self._target]
        scale = 1 + random.uniform(-MAX_ZOOM, MAX_ZOOM) * zoomed
        if not (shifted or zoomed):
            return planes
        offset = (size - 1) / 2 * (1 - scale) + shift
        transformed = [
            ndimage.affine_transform(plane, np.eye(2) * scale, offset, order=int(zoomed))
            for plane in planes
        ]
        return np.array(transformed)
