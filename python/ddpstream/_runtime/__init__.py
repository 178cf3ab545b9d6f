"""The Loader: it keeps ranks in step, weighs their batches and checks that they agree."""
