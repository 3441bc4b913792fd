"""Intensity augmentation on the training device: lesion appearance, contrast phase and scanner."""

import keras
from keras import ops

from ..networks.resnet_unet import Tensor
from .patches import PatchBatch, RunRandom
from .tensor_filters import average_in_window, blur_slices, interpolate

BONE_MIN_HU, ENHANCED_KIDNEY_MIN_HU = 260, 70
# Without contrast, a smaller tumor is usually invisible, so the loss ignores it.
MIN_UNENHANCED_TUMOR_MM = 40


def augment_intensities(
    batch: PatchBatch, random: RunRandom, is_vessel_task: bool
) -> tuple[Tensor, Tensor]:
    """Return augmented Hounsfield units, and for each slice 1.0 if its tumors remain visible."""
    masks, table = batch.masks, batch.table
    lumen = ops.clip(masks["artery"] + masks["vein"] + masks["ureter"], 0, 1)
    labeled = masks["kidney"] + masks["tumor"] + masks["cyst"] + masks["uncertain"] + lumen
    near_label = ops.clip(8 * average_in_window(labeled, 5), 0, 1)
    not_bone = 1 - ops.cast((batch.hu > BONE_MIN_HU) & (near_label < 0.1), "float32")
    is_enhanced = ops.cast(table["kidney_hu"] > ENHANCED_KIDNEY_MIN_HU, "float32")

    hu, tumor_hu = _augment_tumor_appearance(batch, random)
    # Heterogeneous enhancement of other organs, as in the arterial spleen or a diseased liver.
    side_pixels = hu.shape[1]
    mottling = random.sample_smooth_noise_field(
        side_pixels // 6, side_pixels
    ) * random.sample_uniform(5, 28)
    is_organ = (1 - near_label) * ops.clip((blur_slices(hu, 1.0) - 55) / 30, 0, 1)
    hu = hu + random.sample_bernoulli(0.15) * is_organ * (mottling + random.sample_uniform(0, 45))

    is_delayed = is_enhanced * random.sample_bernoulli(0.35 if is_vessel_task else 0.25)
    delayed = _simulate_delayed_phase(hu, batch, tumor_hu, not_bone, random, is_vessel_task)
    hu = interpolate(hu, delayed, is_delayed)

    is_unenhanced = is_enhanced * random.sample_bernoulli(0.03 if is_vessel_task else 0.08)
    ceiling_hu = interpolate(
        random.sample_uniform(30, 58), random.sample_uniform(18, 40), near_label * (1 - lumen)
    )
    unenhanced = ops.minimum(hu, ceiling_hu + random.sample_uniform(0, 0.1) * (hu - ceiling_hu))
    hu = interpolate(hu, unenhanced, is_unenhanced * not_bone)

    hu = _augment_contrast_enhancement(hu, random)
    hu = _simulate_acquisition_variation(
        hu, batch.neighbors, ops.maximum(is_delayed, is_unenhanced), random
    )
    is_small = (table["tumor_mm"] > 0) & (table["tumor_mm"] < MIN_UNENHANCED_TUMOR_MM)
    return hu, 1 - is_unenhanced * ops.cast(is_small, "float32")


def _estimate_tissue_fraction(hu: Tensor) -> Tensor:
    """Return 0 for fat and 1 for soft tissue, so partial volumes change in proportion."""
    return ops.clip((hu + 20) / 60, 0, 1)


def _augment_tumor_appearance(batch: PatchBatch, random: RunRandom) -> tuple[Tensor, Tensor]:
    """Change tumor attenuation and texture, and add necrosis. Also return the new mean."""
    hu, mean_hu, side_pixels = batch.hu, batch.table["tumor_hu"], batch.hu.shape[1]
    tumor = batch.masks["tumor"] * _estimate_tissue_fraction(hu)
    is_changed = random.sample_bernoulli(0.4)
    shift_hu = is_changed * ops.maximum(
        random.sample_uniform(-30, 40), ops.minimum(0.0, 35 - mean_hu)
    )
    hu = hu + tumor * (shift_hu + is_changed * (hu - mean_hu) * random.sample_uniform(-0.5, 0.4))
    core = ops.clip((blur_slices(batch.masks["tumor"], 3.0) - 0.75) / 0.15, 0, 1)
    field = random.sample_smooth_noise_field(
        side_pixels // 10, side_pixels, 0.4
    ) + random.sample_uniform(-0.4, 1.1)
    necrosis = core * ops.clip(2 * field, 0, 1) * random.sample_bernoulli(0.12)
    hu = interpolate(hu, random.sample_uniform(5, 40) + 0.35 * (hu - mean_hu - shift_hu), necrosis)
    return hu, mean_hu + shift_hu


def _simulate_delayed_phase(
    hu: Tensor,
    batch: PatchBatch,
    tumor_hu: Tensor,
    not_bone: Tensor,
    random: RunRandom,
    is_vessel_task: bool,
) -> Tensor:
    """Return a nephrographic or excretory appearance: homogeneous parenchyma and equal blood."""
    masks, table, side_pixels = batch.masks, batch.table, hu.shape[1]
    tissue = _estimate_tissue_fraction(batch.hu)
    lumen = ops.clip(masks["artery"] + masks["vein"] + masks["ureter"], 0, 1)
    kidney_hu = random.sample_uniform(80, 210)
    blood_hu = kidney_hu * random.sample_uniform(0.6, 1.1)
    new_tumor_hu = ops.minimum(tumor_hu + 25, kidney_hu * random.sample_uniform(0.5, 0.83))
    replacements = [
        (
            (masks["kidney"] + masks["uncertain"]) * (1 - lumen),
            kidney_hu + (hu - table["kidney_hu"]) * random.sample_uniform(-0.15, 0.5),
        ),
        (masks["tumor"], new_tumor_hu + (hu - tumor_hu) * random.sample_uniform(0.3, 0.8)),
        (masks["artery"], blood_hu * ops.clip(hu / ops.maximum(table["artery_hu"], 60), 0, 1.15)),
        (
            masks["vein"],
            blood_hu * random.sample_uniform(0.85, 1.1) + 0.3 * (hu - table["vein_hu"]),
        ),
    ]
    delayed = hu - ops.relu(hu - 60) * not_bone * random.sample_uniform(0, 0.6)
    for mask, replacement_hu in replacements:
        delayed = interpolate(delayed, replacement_hu, mask * tissue)
    urine = masks["ureter"]
    if not is_vessel_task:
        # Calyces are unlabeled, so random blobs in the renal sinus stand in for them.
        is_unlabeled = masks["kidney"] + masks["tumor"] + masks["cyst"] + lumen < 0.3
        is_sinus = (average_in_window(masks["kidney"], 25) > 0.5) & is_unlabeled
        is_calyx = is_sinus & (
            random.sample_smooth_noise_field(side_pixels // 5, side_pixels) > 0.4
        )
        urine = ops.maximum(urine, ops.cast(is_calyx, "float32"))
    urine_hu = random.sample_uniform(120, 600) * random.sample_bernoulli(0.45)
    return delayed + blur_slices(urine, 0.7) * urine_hu


def _augment_contrast_enhancement(hu: Tensor, random: RunRandom) -> Tensor:
    """Change the strength of enhancement, the calibration, and the attenuation of fat."""
    usual_gain, weak_gain = (
        ops.exp(random.sample_uniform(-0.35, 0.33)),
        random.sample_uniform(0.35, 0.7),
    )
    hu = hu + ops.relu(hu - 35) * (
        interpolate(usual_gain, weak_gain, random.sample_bernoulli(0.08)) - 1
    )
    bias_field = random.sample_smooth_noise_field(4, hu.shape[1]) * random.sample_uniform(0, 5)
    hu = hu + ops.clip((hu + 80) / 30, 0, 1) * (random.sample_uniform(-12, 12) + bias_field)
    return interpolate(
        hu, ops.maximum(hu, random.sample_uniform(-55, -10)), random.sample_bernoulli(0.07)
    )


def _simulate_acquisition_variation(
    hu: Tensor, neighbors: Tensor, needs_noise: Tensor, random: RunRandom
) -> Tensor:
    """Change the reconstruction kernel, resolution, slice thickness and dose."""
    kernel_weight = random.sample_uniform(-1.6, 1) * random.sample_bernoulli(0.6)
    hu = interpolate(hu, blur_slices(hu, 0.7), kernel_weight)
    hu = interpolate(hu, blur_slices(hu, 1.1), random.sample_bernoulli(0.1))
    # Thick coronal or sagittal reformats blur an axial slice along one axis.
    reformat = interpolate(
        blur_slices(hu, 1.9, 0), blur_slices(hu, 0, 1.9), random.sample_bernoulli(0.5)
    )
    hu = interpolate(hu, reformat, random.sample_bernoulli(0.1))
    thick_slices = (ops.sum(ops.take(hu, neighbors, axis=0), axis=1) + hu) / 3
    hu = interpolate(
        hu, thick_slices, random.sample_uniform(0.1, 0.8) * random.sample_bernoulli(0.3)
    )
    noise = keras.random.normal(hu.shape, seed=random.seed)
    noise = interpolate(noise, 2.6 * blur_slices(noise, 0.75), random.sample_uniform(0, 1))
    noise_hu = interpolate(
        random.sample_uniform(0, 14), random.sample_uniform(14, 42), random.sample_bernoulli(0.22)
    )
    noise_hu = noise_hu * ops.maximum(random.sample_bernoulli(0.75), needs_noise)
    # The cache clips fat and air, which really lie further below the window.
    clipped_offset_hu = ops.cast(hu < -76, "float32") * random.sample_uniform(0, 30)
    return hu + noise * noise_hu - clipped_offset_hu
