"""`troupe sweep`."""
