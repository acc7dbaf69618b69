extends: cifar10
data: {name: tiny-imagenet, calib_size: 0.05, val_size: 0.05, generated_shift: false}
model: {architecture: resnet50}
training: {batch_size: 256, crop_padding: 8}
