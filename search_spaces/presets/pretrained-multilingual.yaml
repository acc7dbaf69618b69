# Your own texts in other languages.
extends: pretrained-texts
backbone: {name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2, pooling: plain}
