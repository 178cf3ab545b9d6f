"""The stages. Each binds the C++ stage of the same name."""
