"""From a scan to probabilities: resampling, localization, test-time augmentation, ensembling."""
