# The MDCA paper's protocol.
data: {name: cifar10, calib_size: 0.05, val_size: 0.05, generated_shift: false}
model: {name: cifar-resnet, depth: 32}
training:
  {epochs: 160, batch_size: 128, lr: 0.1, schedule: steps, milestones: [80, 120], keep: best_accuracy,
   flip: true, mirror: false, crop_padding: 4}
