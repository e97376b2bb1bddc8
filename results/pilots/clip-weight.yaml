# Does CLIP-LLA fail at λ = 1 because CLIP sees the unclamped output, or because it sees a small image?
run: retinexformer-paper-weight
profile: laptop
dataset: lol-v1
train: {steps: 300, validations: 0}
arms:
  no CLIP: {clip: none}
  64 pixels: {clip_size: 64}
  64 pixels, clamped: {clip_size: 64, clip_clamp: true}
  224 pixels: {clip_size: 224}
  224 pixels, clamped: {clip_size: 224, clip_clamp: true}
