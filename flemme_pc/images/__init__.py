"""What the losses and the metrics of images share."""
