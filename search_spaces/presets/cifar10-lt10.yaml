# Long-tailed CIFAR-10 under the MDCA paper's protocol. The test set stays balanced.
extends: svhn
data: {name: cifar10, imbalance: 10, calib_size: 0.05, val_size: 0.05, generated_shift: false}
model: {depth: 32}
training: {flip: true, crop_padding: 4}
