"""Making, indexing, differentiating and saving tensors."""
