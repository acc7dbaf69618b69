# The Peacock paper does not say which of Table 4's values goes with which WILDS set: see docs/papers.md.
data: {name: wilds, dataset: camelyon17, image_size: 96, test_size: 0.1, generated_shift: false}
model: {name: torchvision, architecture: resnet50}
training: {epochs: 50, batch_size: 256, lr: 0.1, flip: true, mirror: false}
run: {cpus: 4, loaders: 4}
