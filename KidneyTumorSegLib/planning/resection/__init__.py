"""The geometry of a virtual resection, and the ribs, spine and skin around it."""
