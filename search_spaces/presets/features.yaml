# Your own rows of numbers, from an .npz file.
extends: texts
model: {name: mlp}
training: {epochs: 30}
