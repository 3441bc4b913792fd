"""The `Case`: one patient's mask, CT and stored record, and the measurements derived from them."""
