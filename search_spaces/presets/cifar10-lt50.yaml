extends: cifar10-lt10
data: {imbalance: 50}
