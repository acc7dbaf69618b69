# The Peacock paper's recipe (Table 4). It selects on clean data, as the paper does, and needs a GPU.
data: {name: cifar10, calib_size: 0.05, val_size: 0.05, generated_shift: false}
model: {name: torchvision, architecture: resnet18}
training: {epochs: 200, batch_size: 512, lr: 0.1, flip: true, mirror: false, crop_padding: 4}
