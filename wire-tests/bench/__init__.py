"""The benchmark: cellrun over HTTP, beside stock ipykernel driven directly, in one run."""
