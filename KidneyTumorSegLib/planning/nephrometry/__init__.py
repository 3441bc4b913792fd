"""R.E.N.A.L. and PADUA nephrometry: renal landmarks, and tumor scores relative to them."""
