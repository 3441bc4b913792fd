"""CT attenuation values, in Hounsfield units (HU), that several packages share."""

AIR_HU = -1000
# The lowest value of 12-bit CT. It replaces NaN, and pads exported scans and slice images.
PADDING_HU = -1024
# The upper limit of the attenuation of pure fat.
MAX_FAT_HU = -30
# The display window of slice images: level 40, width 400.
SOFT_TISSUE_WINDOW_HU = (-160, 240)
