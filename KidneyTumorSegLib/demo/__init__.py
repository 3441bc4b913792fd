"""A synthetic phantom with a tumor of known size, for trying the product without a scan."""
