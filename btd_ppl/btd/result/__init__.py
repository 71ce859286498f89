"""`BTDFit`, and all that it can say of itself."""
