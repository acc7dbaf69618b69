# Both papers' experiments at a size that two cores can run. docs/papers.md has the commands and the results.
settings:
  seeds: 3
  finalists: 0
  select_on: val
  methods: [fl, ls, brier, dca, mmce, flsd, fl+mdca]
  components: [mdca]
sweeps:
  cifar10:
    studies: [baselines]
    folder: cifar10
    source: CIFAR-10 as train/<class>/ and test/<class>/
    examples: 45000
    settings:
      preset: cifar10-small
      data: {train_size: null, calib_size: 0.05, val_size: 0.05}
      training: &short {epochs: 8, optimizer: adamw, lr: 0.01, weight_decay: 0.05, flip: false}
      components: [adafocal, dual, maxent, cpc, rankmixup, acls, adats]
      methods: [maxent, adafocal, rankmixup, cpc, dual, acls, peacock-equal, peacock-attention,
                brier, dca, mmce, flsd, fl+mdca]
  cifar10-lt100:
    studies: [baselines]
    folder: cifar10
    source: CIFAR-10 as train/<class>/ and test/<class>/
    examples: 11200
    settings:
      preset: cifar10-small
      data: {train_size: null, calib_size: 0.05, val_size: 0.05, imbalance: 100, generated_shift: false}
      training: *short
  pacs:
    studies: [baselines, weighters, ablation]
    folder: pacs
    source: PACS as <domain>/<class>/
    examples: 1100
    settings:
      # The last layer alone, as in the paper, but on features that are computed once.
      preset: pacs
      data: {image_size: 64}
      backbone: {name: timm/resnet18.a1_in1k, image_size: 64, precision: float32, processor: plain, pooling: plain}
      model: {name: head}
      training: {optimizer: adam, lr: 0.1, weight_decay: 0.0001, layers: all}
      components: [adafocal, dual, maxent, cpc, rankmixup, acls, adats]
      methods: [maxent, adafocal, rankmixup, cpc, dual, acls, peacock-equal, peacock-attention,
                fl, ls, brier, dca, mmce, flsd, ce+mdca, fl+mdca]
      options:
        adats: {widths: [64, 32, 32], epochs: 20, warm_start: true}
