"""What a pipeline can start from, and what can be asked of a source."""
