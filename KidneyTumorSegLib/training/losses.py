"""Targets and loss of the ResNet U-Nets."""

from keras import ops

from ..networks.description import Target
from ..networks.resnet_unet import Tensor
from .tensor_filters import average_in_window

TUMOR_TASK_CHANNEL_WEIGHTS = (1.0, 1.3, 0.4)
DICE_SMOOTHING_PIXELS = 60


def build_loss_targets_and_weights(
    masks: dict[str, Tensor], target: Target, is_tumor_visible: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the three target channels, and the weight of each of their pixels in the loss."""
    if target == "vessels":
        channels = [masks["artery"], masks["vein"], masks["ureter"]]
        # Thick structures are down-weighted, or the aorta and vena cava would outweigh branches.
        weights = [
            (1 - masks["unlabeled"]) * 0.2 / (0.2 + average_in_window(channel, 21))
            for channel in channels
        ]
    else:
        kidney = masks["kidney"] + masks["cyst"] + (masks["tumor"] if target == "KT/T" else 0)
        channels = [kidney, masks["tumor"], masks["cyst"]]
        is_certain = 1 - masks["uncertain"]
        weights = [
            is_certain * is_tumor_visible if target == "K/T" else is_certain,
            ops.ones_like(is_certain) * is_tumor_visible,
            is_certain * is_tumor_visible,
        ]
    return ops.clip(ops.stack(channels, axis=-1), 0, 1), ops.stack(weights, axis=-1)


def compute_segmentation_loss(
    logits: Tensor, targets: Tensor, weights: Tensor, run_indices: Tensor, target: Target
) -> Tensor:
    """Return cross-entropy + batch Dice + the mean Dice of the runs, which weighs small tumors.

    `run_indices` gives, for each slice, the index of its run's first slice.
    """
    slice_count = logits.shape[0]
    cross_entropy = ops.mean((ops.softplus(logits) - logits * targets) * weights, axis=(0, 1, 2))
    probabilities = ops.sigmoid(logits)
    membership = ops.transpose(ops.one_hot(run_indices, slice_count, dtype="float32"))
    overlap = ops.matmul(membership, ops.sum(2 * probabilities * targets * weights, axis=(1, 2)))
    total = ops.matmul(membership, ops.sum((probabilities + targets) * weights, axis=(1, 2)))
    batch_dice_loss = _compute_dice_loss(ops.sum(overlap, axis=0), ops.sum(total, axis=0))
    run_count = ops.sum(ops.max(membership, axis=1))
    run_dice_loss = ops.sum(_compute_dice_loss(overlap, total), axis=0) / run_count
    channel_losses = 5 * cross_entropy + 0.5 * batch_dice_loss + 0.8 * run_dice_loss
    if target == "vessels":
        return ops.sum(channel_losses)
    return ops.sum(channel_losses * ops.convert_to_tensor(TUMOR_TASK_CHANNEL_WEIGHTS, "float32"))


def _compute_dice_loss(overlap: Tensor, total: Tensor) -> Tensor:
    return 1 - (overlap + DICE_SMOOTHING_PIXELS) / (total + DICE_SMOOTHING_PIXELS)
