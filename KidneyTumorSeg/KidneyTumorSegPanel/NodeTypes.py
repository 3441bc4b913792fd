"""Type aliases for the MRML node classes. They are for annotations, not for `isinstance`."""

import slicer

type Node = slicer.vtkMRMLNode
type VolumeNode = slicer.vtkMRMLScalarVolumeNode
type SegmentationNode = slicer.vtkMRMLSegmentationNode
type TableNode = slicer.vtkMRMLTableNode
# In `TransformNode | None`, None denotes world coordinates.
type TransformNode = slicer.vtkMRMLTransformNode
