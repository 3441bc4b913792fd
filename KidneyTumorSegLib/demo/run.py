"""The demo: the bundled model on the phantom, with the same file I/O as for any scan."""

import math
from collections.abc import Iterator
from pathlib import Path

from .. import NOTICE
from ..cohort.output_directory import OutputDirectory
from ..formatting.measurement_text import format_measurements
from ..io.nifti import write_nifti
from ..pipeline import segment
from .overlay import save_overlay
from .phantom import TUMOR_DIAMETER_MM, TUMOR_SIDE, create_phantom

DEMO_CASE_NAME = "synthetic_phantom"


def run_demo(output_directory: Path) -> Iterator[str]:
    """Segment the phantom, and save the result with an overlay image.

    Args:
        output_directory: Created if absent. An earlier demo result in it is replaced.

    Yields:
        Lines to print, as each step finishes.
    """
    yield "Segmenting a synthetic phantom. It is not a patient, and says nothing about accuracy."
    output_directory.mkdir(parents=True, exist_ok=True)
    scan, scan_path = create_phantom().scan, output_directory / f"{DEMO_CASE_NAME}.nii.gz"
    write_nifti(scan, scan_path)
    result = segment(scan_path)
    result.save(output_directory / DEMO_CASE_NAME, overwrite=True)
    OutputDirectory(output_directory).update_summaries()
    overlay_path = output_directory / DEMO_CASE_NAME / "overlay.png"
    save_overlay(scan, result, "Synthetic phantom: kidneys in pink, tumor in green", overlay_path)

    yield "\n  ".join(
        [
            f"{DEMO_CASE_NAME}, segmented on {result.device}",
            *format_measurements(result.measurements),
        ]
    )
    true_ml = math.pi / 6 * TUMOR_DIAMETER_MM**3 / 1000
    yield f"True tumor:     {TUMOR_SIDE}, {TUMOR_DIAMETER_MM:.1f} mm, {true_ml:.1f} mL"
    for tumor in result.measurements.tumors[:1]:
        sizes = f"{tumor.size_mm:.1f} mm, {tumor.volume_ml:.1f} mL"
        yield f"Measured tumor: {tumor.side}, {sizes}"
    yield f"The overlay image is {overlay_path}. {NOTICE}"
