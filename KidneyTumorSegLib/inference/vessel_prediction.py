"""The vessel network's probabilities inside one box of a canonical scan."""

from dataclasses import dataclass

from ..image.axis_resampling import compute_resampled_affine
from ..image.volume import Box, Volume
from ..models.loading import Model
from .member_prediction import predict_member
from .network_grid import NetworkGrid


@dataclass(frozen=True, eq=False)
class VesselProbabilities:
    """Float32 probabilities on the network's own grid, in canonical axis order.

    Attributes:
        artery: The aorta and the renal arteries.
        vein: The inferior vena cava and the renal veins.
        ureter: The renal pelvis and the ureter.
    """

    artery: Volume
    vein: Volume
    ureter: Volume


def predict_vessels(scan: Volume, box: Box, model: Model) -> VesselProbabilities | None:
    """Run the vessel network on `box` of the canonical `scan`. Return None if `model` has none."""
    member = model.manifest.vessel_network
    if member is None:
        return None
    grid = NetworkGrid.from_box(scan, box, member, model.manifest.slice_step_mm)
    affine = compute_resampled_affine(grid.axes, scan.affine)
    channels = predict_member(grid, model.networks[member.name])
    return VesselProbabilities(*(Volume(channel, affine) for channel in channels))
