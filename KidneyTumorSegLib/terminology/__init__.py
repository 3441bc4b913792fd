"""Label values, SNOMED codes, segment names and colors."""
