# Which width, batch, crop and steps make the most of about 16 million pixels at width 16, or an equal time?
run: retinexformer
profile: claims-synthetic
dataset: lol-v2-synthetic
train: {validations: 0, lr: 0.004, options: {width: 16}}
arms:
  width 16, 500 × 2×128²: {steps: 500, batch: 2, crop: 128}
  width 16, 500 × 1×176²: {steps: 500, batch: 1, crop: 176}
  width 16, 250 × 4×128²: {steps: 250, batch: 4, crop: 128}
  width 40, 170 × 2×128²: {steps: 170, batch: 2, crop: 128, lr: 0.002, options: {width: 40}}
