"""Segmenting scans and measuring masks in batches. One failed input never stops the rest."""
