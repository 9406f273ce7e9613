# The default: 5,000 MNIST digits that need no download.
witness:
  name: lenet
adaptive:
  attacks: [witness, joint, selective, orthogonal, matching, gradient_free]
  images: 200
