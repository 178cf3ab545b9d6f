"""Hashes and probes of the data, which ranks and saved states compare."""
