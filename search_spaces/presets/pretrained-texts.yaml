# Your own English texts, alone or in a table: a linear head on a frozen backbone's features and on the topics of their words.
extends: pretrained-images
data: {name: files, max_tokens: 512, embed_numbers: true}
backbone: {name: intfloat/e5-small-v2, pooling: plain}
