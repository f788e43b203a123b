"""Each kind of sample: how it is listed, read and told from the others."""
