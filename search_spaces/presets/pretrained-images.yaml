# Your own images: a linear head on two frozen backbones. docs/results.md compares backbones.
data: {name: files, max_image_size: 160, cross_fit_below: 50000, text_with_columns: true}
backbone:
  name: facebook/dinov2-small
  image_size: 112
  pooling: network
  beside: [{name: timm/resnet18.a1_in1k, image_size: 112, pooling: network}]
model: {name: head}
training: {epochs: 20, optimizer: adam, lr: 0.1, weight_decay: 1.0e-4}
tune:
  batches: 6
  weight_decays: [1.0e-2, 3.0e-3, 1.5e-3, 7.0e-4, 3.0e-4, 1.5e-4, 7.0e-5, 3.0e-5, 1.5e-5, 7.0e-6, 3.0e-6, 1.0e-6]
options:
  adats: {widths: [64, 32, 32], temperature_widths: [32, 32], epochs: 10, warm_start: true}
