"""Prompts, reply parsing, evidence location and the run loop."""
