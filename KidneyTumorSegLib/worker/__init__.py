"""The process that runs inference for Slicer, which must never load a network runtime itself."""
