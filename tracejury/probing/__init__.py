"""Span activations, linear probes and their controls."""
