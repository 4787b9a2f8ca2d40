"""The readers of data sets."""
