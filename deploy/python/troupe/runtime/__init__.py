"""The parts of the package that need the compiled runtime."""
