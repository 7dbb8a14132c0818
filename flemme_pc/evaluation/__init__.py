"""From a network's outputs to the scores of a data set, and to the best checkpoint."""
