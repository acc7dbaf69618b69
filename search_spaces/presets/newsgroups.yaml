data: {name: newsgroups, max_tokens: 1000}
model: {name: text-cnn, kernel: 5}
training: {epochs: 50, batch_size: 128, optimizer: adam, lr: 0.001, weight_decay: 0, schedule: constant, keep: best_accuracy}
