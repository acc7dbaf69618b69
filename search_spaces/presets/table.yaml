# Your own table of numbers, categories, dates and texts.
data: {name: files, embed_numbers: true, text_with_columns: true, cross_fit_below: 50000}
model: {name: head, widths: [64], dropout: 0.1}
training: {epochs: 15, optimizer: adam, lr: 0.01, weight_decay: 1.0e-4}
tune:
  batches: 20
  weight_decays: [0.1, 3.0e-2, 1.0e-2, 3.0e-3, 1.0e-3, 3.0e-4, 1.0e-4, 3.0e-5, 1.0e-5]
options:
  adats: {widths: [64, 32, 32], temperature_widths: [32, 32], epochs: 5, warm_start: true}
