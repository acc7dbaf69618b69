# Image and mask folders. RankMixup, MMCE, AdaTS, GradNorm and MGDA do not apply to pixels.
data: {name: masks, pixel_stride: 4, generated_shift: false}
model: {name: segmentation}
training: {epochs: 30, batch_size: 8, optimizer: adamw, lr: 0.003, weight_decay: 0.0001, flip: true}
components: [adafocal, dual, maxent, cpc, acls]
methods: [fl, ls, brier, dca, fl+mdca, adafocal+dual+maxent+cpc]
weighters: [equal, attention, dwa, cov]
final_calibrators: []
