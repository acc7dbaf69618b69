extends: camelyon17
data: {dataset: iwildcam, image_size: 224, test_size: null}
model: {pretrained: true}
training: {optimizer: adam, lr: 0.00003, weight_decay: 0, schedule: constant, precision: bfloat16}
