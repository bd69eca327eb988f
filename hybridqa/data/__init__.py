"""Question files, word vectors, the tokeniser and batches. Internal."""
