# The default: 5,000 MNIST digits that need no download.
