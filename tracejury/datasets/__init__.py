"""Traces and labels in, rollouts, and curated sets out."""
