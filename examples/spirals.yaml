# peacock sweep components --config examples/spirals.yaml --out sweeps/spirals
plugins: [spirals.py, logit_penalty.py]
data: {name: spirals, noise: 0.1}
model: {name: perceptron}
training: {epochs: 30, lr: 0.1}
components: [cpc, logit-penalty, adats]
weighter: inverse
calibrators: [shrink]
