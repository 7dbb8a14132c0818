"""The autoencoder, data and training loop behind `flemme-pc demo`."""
