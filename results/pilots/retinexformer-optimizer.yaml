# Do another learning rate, or an average of the last weights, improve the first arm of retinexformer-shape.yaml?
run: retinexformer
profile: claims-synthetic
dataset: lol-v2-synthetic
train: {validations: 0, options: {width: 16}, steps: 500, batch: 2, crop: 128}
arms:
  rate 0.002: {lr: 0.002}
  rate 0.004, average: {lr: 0.004, ema: 0.98}
