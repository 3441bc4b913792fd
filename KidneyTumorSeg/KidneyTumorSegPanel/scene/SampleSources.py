"""The extension's data sources in Slicer's Sample Data module."""

import slicer
from slicer.i18n import tr as _

from .. import resourcePath
from ..NodeTypes import VolumeNode

SAMPLE_CATEGORY = "KidneyTumorSeg"
KITS_URL = (
    "https://huggingface.co/datasets/neheller/KiTS-Challenge-Imaging"
    "/resolve/main/images/case_00001.nii.gz"
)


def registerSampleSources() -> None:
    """Register KiTS case 1 and the synthetic phantom with the Sample Data module."""
    from SampleData import SampleDataLogic

    SampleDataLogic.registerCustomSampleDataSource(
        category=SAMPLE_CATEGORY,
        sampleName=_("KiTS case 1"),
        uris=KITS_URL,
        fileNames="KiTS_case_00001.nii.gz",
        nodeNames="KiTS_case_00001",
        loadFileTypes="VolumeFile",
        thumbnailFileName=resourcePath("Icons/KidneyTumorSeg.png"),
    )
    # `uris` and `fileNames` are required even with a custom downloader.
    SampleDataLogic.registerCustomSampleDataSource(
        category=SAMPLE_CATEGORY,
        sampleName=_("Synthetic phantom"),
        uris="",
        fileNames="",
        nodeNames="Synthetic phantom",
        customDownloader=_generatePhantomSample,
        thumbnailFileName=resourcePath("Icons/Phantom.png"),
    )


def _generatePhantomSample(source: object) -> VolumeNode:
    """A named function, because Sample Data detects duplicate sources by identity."""
    return loadPhantom()


def loadPhantom() -> VolumeNode:
    """Generate the synthetic phantom, add it to the scene and display it."""
    from KidneyTumorSegLib.demo.phantom import create_phantom

    from .VolumeNodes import addVolumeNode, convertToSlicerDtype

    node = addVolumeNode(convertToSlicerDtype(create_phantom().scan), _("Synthetic phantom"))
    slicer.util.setSliceViewerLayers(background=node, fit=True)
    return node
