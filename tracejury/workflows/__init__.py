"""Whole jobs: these build judges and models and hand them down."""
