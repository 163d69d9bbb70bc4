"""The rows of a problem behind one protocol, whatever their storage and wherever they lie."""
