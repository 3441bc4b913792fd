"""Human-readable text shared by the CLI, the report and the Slicer panel."""
