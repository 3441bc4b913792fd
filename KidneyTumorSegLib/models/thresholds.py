"""Every threshold between the networks' probabilities and a result. All are part of a manifest."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from ..networks.description import ManifestSection

type Probability = Annotated[float, Field(gt=0, lt=1)]
type Fraction = Annotated[float, Field(ge=0, le=1)]
type LengthMm = Annotated[float, Field(ge=0, le=200)]


class VoxelThresholds(ManifestSection):
    """The probabilities above which a voxel gets each label."""

    kidney: Probability = 0.5
    tumor: Probability = 0.5
    cyst: Probability = 0.5


class KidneyThresholds(ManifestSection):
    """Where the ensemble runs, and which of its connected components are kidneys.

    Attributes:
        search_probability: Components of the coarse probability map above this are searched...
        search_peak_probability: ...if their maximum exceeds this,
        search_smallest_ml: they have this volume,
        search_most_regions: and they are among this many largest.
        joint_probability: The minimum, over a component, of the mean of the ensemble's median
            and the localization network's mean probability.
        full_size_probability: The same minimum for a component of `any_kidney_ml`.
        third_probability: The localization network's minimum for a small third component.
        clear_probability: The ensemble's probability at which a component of `any_kidney_ml`
            is kept whatever the localization network says, as an ectopic kidney must be.
        smallest_ml: The minimum volume of a kidney.
        smallest_cut_ml: The same, for one that touches the border.
        any_kidney_ml: The volume at which a component is a kidney at any position.
        across_mm: The minimum left-right distance between the centers of two smaller kidneys.
        beside_mm: Components within this distance of a kidney are kept with it.
    """

    search_probability: Probability = 0.3
    search_peak_probability: Probability = 0.7
    search_smallest_ml: PositiveFloat = 1
    search_most_regions: Annotated[int, Field(ge=1, le=20)] = 4
    joint_probability: Probability = 0.8
    full_size_probability: Probability = 0.6
    third_probability: Probability = 0.9
    clear_probability: Probability = 0.88
    smallest_ml: PositiveFloat = 8
    smallest_cut_ml: PositiveFloat = 1.5
    any_kidney_ml: PositiveFloat = 60
    across_mm: LengthMm = 60
    beside_mm: LengthMm = 8


class CandidateThresholds(ManifestSection):
    """What is a tumor candidate, and whether it is a tumor, a possible lesion or neither.

    A candidate's probability is its mean tumor probability after refinement.

    Attributes:
        candidate_peak_probability: The minimum of a candidate's highest voxel.
        candidate_mm: The minimum axial long axis of a candidate.
        tumor_probability: A candidate is a tumor from this probability...
        tumor_mm: ...and this axial long axis on.
        possible_probability: From this probability on, any other is a possible lesion.
        solid_hu: From this median attenuation on, cyst probability counts as tumor probability.
        large_mm: A candidate with this axial long axis...
        large_probability: ...is a tumor, flagged for review, from this lower probability on, or
            if the first pass alone reaches `tumor_probability`.
        renal_probability: For a tumor, the minimum mean of its probability and the localization
            network's. With less, it is a possible lesion.
    """

    candidate_peak_probability: Probability = 0.25
    candidate_mm: LengthMm = 7
    tumor_probability: Probability = 0.68
    tumor_mm: LengthMm = 8
    possible_probability: Probability = 0.5
    solid_hu: float = 45
    large_mm: LengthMm = 25
    large_probability: Probability = 0.5
    renal_probability: Probability = 0.5


class RefinementSettings(ManifestSection):
    """The second prediction around each candidate, and the review flag.

    Attributes:
        most_rounds: How often a refinement network runs, each time centered on its last mask.
        cut_probability: The voxel threshold of the refined mask.
        least_agreement: With a lower mean probability over the first mask, that mask is kept.
        kept_probability: Voxels of the first mask with this probability stay tumor.
        smoothing_share: The smoothing across slices, as a fraction of the diameter.
        smallest_part_share: The minimum overlap of a refined component with the first mask,
            relative to the largest overlap.
        skin_mm: The thickest partial-volume rim of kidney label that is removed from a tumor.
        check_outline_dissent: A tumor is flagged for review if the predictions' disagreement,
            summed over it, exceeds this fraction of its volume.
    """

    most_rounds: Annotated[int, Field(ge=1, le=10)] = 2
    cut_probability: Probability = 0.35
    least_agreement: Fraction = 0.35
    kept_probability: Probability = 0.9
    smoothing_share: Annotated[float, Field(gt=0, le=1)] = 0.06
    smallest_part_share: Fraction = 0.1
    skin_mm: Annotated[float, Field(gt=0, le=5)] = 2
    check_outline_dissent: PositiveFloat = 0.45


class ClickThresholds(ManifestSection):
    """What a positive click needs in order to add a tumor.

    Attributes:
        aim_mm: The tolerance of a click's position.
        kidney_within_mm: The maximum distance of a new tumor from a kidney.
        missed_kidney_ml: The volume at which a predicted kidney counts though the mask lacks it.
        faintest_probability: The minimum tumor probability at the click.
        sure_probability: With a lower mean probability, the new tumor is flagged for review.
    """

    aim_mm: LengthMm = 4
    kidney_within_mm: LengthMm = 15
    missed_kidney_ml: PositiveFloat = 30
    faintest_probability: Probability = 0.03
    sure_probability: Probability = 0.7
