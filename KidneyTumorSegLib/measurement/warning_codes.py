"""Codes of the warnings that measurement and planning emit.

Codes are stored and public. Code identifies a warning by its code, never by its message.
"""

KIDNEY_CUT_OFF = "kidney_cut_off"
KIDNEY_IN_PARTS = "kidney_in_parts"
KIDNEYS_FUSED = "kidneys_fused"
NO_KIDNEY_FOUND = "no_kidney_found"
NOT_ENHANCED = "not_enhanced"
ONE_KIDNEY = "one_kidney"
ORIENTATION_CONTRADICTED = "orientation_contradicted"
POSSIBLE_VENOUS_THROMBUS = "possible_venous_thrombus"
SIDE_ENTERED = "side_entered"
SIDE_UNKNOWN = "side_unknown"
SINUS_PARTLY_SEEN = "sinus_partly_seen"
STRAY_MARKS = "stray_marks"
TUMOR_CUT_OFF = "tumor_cut_off"
TUMOR_LIKE_A_KIDNEY = "tumor_like_a_kidney"
VESSELS_NOT_SEGMENTED = "vessels_not_segmented"
