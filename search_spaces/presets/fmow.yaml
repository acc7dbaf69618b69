extends: iwildcam
data: {dataset: fmow}
model: {architecture: swin_v2_t}
