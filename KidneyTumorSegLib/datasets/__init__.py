"""Download and layout of training data sets."""
