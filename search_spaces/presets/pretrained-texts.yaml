# Your own English texts, alone or in a table: a linear head on two frozen backbones.
extends: pretrained-images
data: {name: files, max_tokens: 512, embed_numbers: true}
backbone:
  name: intfloat/e5-small-v2
  pooling: plain
  beside: [{name: sentence-transformers/all-MiniLM-L6-v2, pooling: plain}]
