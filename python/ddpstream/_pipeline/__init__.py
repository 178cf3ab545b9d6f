"""Chains of stages, and the epochs that run them."""
