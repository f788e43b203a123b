"""From a file to rows of cells, for tables of samples and for sheets of labels alike."""
