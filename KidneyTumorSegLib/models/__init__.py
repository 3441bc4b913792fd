"""Model directories: manifests, thresholds, loading and migration."""
