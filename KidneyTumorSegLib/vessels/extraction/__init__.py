"""From the vessel network's probabilities to connected vessel and ureter masks."""
