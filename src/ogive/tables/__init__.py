"""Reading files, formulas, and the encoding of columns into a design."""
