# Your own rows of numbers, from an .npz file or from Python, unless you bring a network.
extends: features
data: {name: files, cross_fit_below: 50000}
tune:
  batches: 20
  weight_decays: [0.1, 3.0e-2, 1.0e-2, 3.0e-3, 1.0e-3, 3.0e-4, 1.0e-4, 3.0e-5, 1.0e-5]
