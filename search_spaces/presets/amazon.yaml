data: {name: wilds, dataset: amazon, max_tokens: 256}
model: {name: huggingface, checkpoint: FacebookAI/roberta-base}
training: {epochs: 50, batch_size: 256, optimizer: adam, lr: 0.00001, weight_decay: 0, schedule: constant, precision: bfloat16}
# For text the paper calibrates with a temperature alone.
components: [adafocal, dual, maxent, cpc, rankmixup, acls]
final_calibrators: []
