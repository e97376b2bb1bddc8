# What `dvc repro` runs. `make study PROFILE=laptop` sets the first four together. See docs/settings.md.
profile: quick
dataset: quick
seeds: [0]
selected: [hvi-fournet, fournet-no-fourblock, cidnet, retinexformer, retinexformer-visual-prs, gainnet]

metrics: [psnr, psnr_gt_mean, ssim, lpips_vgg, dists]  # lpips_alex is the other choice
external: {}  # other methods as rows of the tables, as name: a checkpoint or a directory of outputs
elsewhere: []  # other datasets in data/, on whose test pairs each run is also scored
own_code: my_models  # the folder or file with your own networks; editing it retrains them
benchmark: small  # how much notebook 11 times: tiny, small or full
datasets:  # add, for example, mine: {folders: [dark, bright], test_share: 0.2, fold_count: 5}
  quick: {validation_share: 0.15}
  lol-v2-real: {fold_count: 5}
  lol-v2-synthetic: {fold_count: 5}

# A recipe is the defaults, then `models`, the profile's `train`, `by_model` and `by_dataset`, and last the run.
runs:
  hvi-fournet: {model: hvi-fournet, against: cidnet}
  fournet-no-fourblock: {model: hvi-fournet, against: hvi-fournet, options: {four_blocks: false}}
  fournet-no-spablock: {model: hvi-fournet, against: hvi-fournet, options: {spa_blocks: false}}
  fournet-srgb-only: {model: hvi-fournet, against: hvi-fournet, hvi: 0}
  fournet-no-l1: {model: hvi-fournet, against: hvi-fournet, l1: 0}
  fournet-no-edge: {model: hvi-fournet, against: hvi-fournet, edge: 0}
  fournet-no-perceptual: {model: hvi-fournet, against: hvi-fournet, perceptual: 0}
  fournet-no-ssim: {model: hvi-fournet, against: hvi-fournet, ssim: 0}
  fournet-mixed-prs: {model: hvi-fournet, against: hvi-fournet, clip: mixed, prs: 0.5}
  cidnet: {model: cidnet}
  retinexformer: {model: retinexformer}
  retinexformer-prs: {model: retinexformer, against: retinexformer, prs: 0.5}
  retinexformer-mixed: {model: retinexformer, against: retinexformer, clip: mixed}
  retinexformer-textual-prs: {model: retinexformer, against: retinexformer, clip: textual, prs: 0.5}
  retinexformer-visual-prs: {model: retinexformer, against: retinexformer, clip: visual, prs: 0.5}
  retinexformer-mixed-prs: {model: retinexformer, against: retinexformer, clip: mixed, prs: 0.5}
  retinexformer-paper-weight: {model: retinexformer, against: retinexformer, clip: mixed, prs: 0.5, clip_weight: 1}
  gainnet: {model: gainnet, against: retinexformer}
  gainnet-curve: {model: gainnet-curve, against: gainnet}
  gainnet-patch: {model: gainnet-patch, against: gainnet}
  cidnet-equal-size: {extends: cidnet, against: hvi-fournet, options: {width: 48}}  # equal to HVI-FourNet at width 36
  retinexformer-mixed-paper-weight: {extends: retinexformer-mixed, against: retinexformer, clip_weight: 1}
  retinexformer-textual-prs-paper-weight: {extends: retinexformer-textual-prs, against: retinexformer, clip_weight: 1}
  retinexformer-visual-prs-paper-weight: {extends: retinexformer-visual-prs, against: retinexformer, clip_weight: 1}

# One run for each value. Add, for example, gainnet-lr: {extends: gainnet, setting: lr, values: [0.001, 0.002, 0.004]},
# and put its name in `selected`.
sweeps: {}

models:
  hvi-fournet: {edge: 50, perceptual: 0.01, ssim: 0.5, hvi: 1, augment: flips}
  cidnet: {edge: 50, perceptual: 0.01, ssim: 0.5, hvi: 1, augment: flips}
  gainnet: {ssim: 0.3, optimiser: muon, lr: 0.002, schedule: linear, warmup: 20}
  gainnet-curve: {ssim: 0.3, optimiser: muon, lr: 0.002, schedule: linear, warmup: 20}
  gainnet-patch: {ssim: 0.6, optimiser: muon, lr: 0.003, schedule: linear, warmup: 20}

profiles:
  quick:  # a demonstration on synthetic pairs
    dataset: quick
    seeds: [0]
    selected: [hvi-fournet, fournet-no-fourblock, cidnet, retinexformer, retinexformer-visual-prs, gainnet]
    train:
      steps: 200
      batch: 4
      crop: 64
      optimiser: muon
      lr: 0.002
      schedule: linear
      warmup: 20
      max_gradient_norm: 1
      clip_weight: 0.01
      clip_size: 64
      check_every: 10
    by_model:
      hvi-fournet: {options: {width: 16}}
      cidnet: {options: {width: 16}}
      retinexformer: {options: {width: 16}}

  trial:  # each paper's method at full width for about ten minutes
    dataset: lol-v1
    seeds: [0]
    selected: [hvi-fournet, retinexformer-visual-prs]
    train:
      steps: 560
      batch: 8
      crop: 64
      optimiser: muon
      lr: 0.001
      schedule: linear
      warmup: 20
      max_gradient_norm: 1
      clip_weight: 0.01
      clip_size: 64
    by_model:
      retinexformer: {steps: 1500}

  laptop:  # both papers' ablations, narrowed
    dataset: lol-v1
    seeds: [0, 1, 2]
    selected: [hvi-fournet, fournet-no-fourblock, fournet-no-spablock, fournet-srgb-only, fournet-no-l1, fournet-no-edge, fournet-no-perceptual, fournet-no-ssim, fournet-mixed-prs, cidnet, retinexformer, retinexformer-prs, retinexformer-mixed, retinexformer-textual-prs, retinexformer-visual-prs, retinexformer-mixed-prs, retinexformer-paper-weight, gainnet]
    train:
      steps: 1000
      batch: 4
      crop: 64
      optimiser: muon
      lr: 0.002
      schedule: linear
      warmup: 20
      max_gradient_norm: 1
      clip_weight: 0.01
      clip_size: 64
    by_model:
      hvi-fournet: {options: {width: 16}}
      cidnet: {options: {width: 16}}
      retinexformer: {options: {width: 16}, validations: 20}  # enough to see how the curve oscillates

  curves:  # the CLIP-LLA paper's figure 2: pixel and perceptual scores during training
    extends: laptop
    seeds: [0]
    selected: [retinexformer, retinexformer-mixed-prs]
    train: {validation_metrics: [psnr, psnr_gt_mean, ssim, lpips_vgg]}

  paper:  # each paper's own recipe. Its clip_weight is 1, so each CLIP-LLA recipe is selected once, as *-paper-weight
    dataset: lol-v1
    seeds: [0, 1, 2, 3, 4]
    selected: [hvi-fournet, fournet-no-fourblock, fournet-no-spablock, fournet-srgb-only, fournet-no-l1, fournet-no-edge, fournet-no-perceptual, fournet-no-ssim, fournet-mixed-prs, cidnet, retinexformer, retinexformer-prs, retinexformer-paper-weight, gainnet, cidnet-equal-size, retinexformer-mixed-paper-weight, retinexformer-textual-prs-paper-weight, retinexformer-visual-prs-paper-weight]
    train: {steps: 150000, batch: 8, crop: 128, check_every: 250, validations: 20}
    by_model:
      hvi-fournet: {epochs: 800, batch: 4, crop: 400, lr: 1.0e-4, final_lr: 1.0e-7, vgg: vgg19}
      cidnet: {epochs: 800, batch: 4, crop: 400, lr: 1.0e-4, final_lr: 1.0e-7, vgg: vgg19}
      retinexformer: {lr: 2.0e-4, schedule: restart, mixup: 0.5, max_gradient_norm: 0.01}
    by_dataset:
      lol-v2-real:
        retinexformer: {crop: 256}
      lol-v2-synthetic:
        hvi-fournet: {epochs: 500, batch: 1, crop: 384}
        cidnet: {epochs: 500, batch: 1, crop: 384}
        retinexformer: {crop: 256}
      mit-5k:
        hvi-fournet: {epochs: 1000, batch: 8, crop: 256}
        cidnet: {epochs: 1000, batch: 8, crop: 256}
      sid:
        retinexformer: {batch: 4, lr: 1.0e-4}
      smid:
        retinexformer: {batch: 4, lr: 1.0e-4}
      sdsd-indoor:
        retinexformer: {batch: 4, lr: 1.0e-4}
      sdsd-outdoor:
        retinexformer: {batch: 4, lr: 1.0e-4}

  # The next three profiles train the arms of results/claims.yaml. The pilots in docs/results.md set Retinexformer's
  # scale. That of HVI-FourNet and CIDNet is provisional until they have a pilot too.
  claims-real:
    dataset: lol-v2-real
    seeds: [0, 1, 2, 3, 4]
    skipped_metrics: [lpips_vgg, dists]  # no claim on this set is perceptual, and they take longer than a run's training
    selected: [hvi-fournet, fournet-no-fourblock, fournet-no-spablock, fournet-srgb-only, fournet-no-edge, fournet-no-perceptual, fournet-no-ssim, cidnet, retinexformer, retinexformer-textual-prs, retinexformer-visual-prs, retinexformer-mixed-prs, retinexformer-paper-weight, cidnet-equal-size, retinexformer-textual-prs-paper-weight, retinexformer-visual-prs-paper-weight]
    train:
      steps: 500
      batch: 2
      crop: 128
      optimiser: muon
      lr: 0.001
      schedule: linear
      warmup: 20
      max_gradient_norm: 1
      clip_weight: 0.01
      clip_size: 224
      precision: bfloat16  # `auto` could differ between the arms of one seed
    by_model:
      retinexformer: {options: {width: 16}, lr: 0.004, check_every: 50, validations: 2}

  claims-synthetic:
    extends: claims-real
    dataset: lol-v2-synthetic
    skipped_metrics: [lpips_vgg]
    selected: [hvi-fournet, cidnet, retinexformer, retinexformer-prs, retinexformer-mixed, retinexformer-textual-prs, retinexformer-visual-prs, retinexformer-mixed-prs, retinexformer-paper-weight, cidnet-equal-size, retinexformer-mixed-paper-weight, retinexformer-textual-prs-paper-weight, retinexformer-visual-prs-paper-weight]

  claims-collapse:  # many short runs with the HVI-FourNet paper's optimizer
    dataset: lol-v2-real
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39]
    skipped_metrics: [lpips_vgg, dists]
    selected: [hvi-fournet, fournet-no-l1]
    train: {steps: 300, batch: 2, crop: 64, lr: 1.0e-4, final_lr: 1.0e-7, precision: bfloat16, validations: 0}

  gpu:  # every run at full width. Its steps are provisional until `make test-gpu` has timed a step
    dataset: lol-v2-real
    seeds: [0, 1, 2, 3, 4]
    selected: all
    train:
      steps: 10000
      batch: 8
      crop: 128
      optimiser: muon
      lr: 0.0005
      schedule: linear
      warmup: 200
      max_gradient_norm: 1
      clip_weight: 0.01
      precision: bfloat16
      check_every: 250
    by_model:
      hvi-fournet: {batch: 4, crop: 256}
      cidnet: {batch: 4, crop: 256}

  long:  # each paper's method at full width, as it ships
    dataset: lol-v1
    seeds: [0]
    selected: [hvi-fournet, retinexformer-visual-prs]
    train:
      steps: 5000
      batch: 2
      crop: 128
      prs: 0.5
      optimiser: muon
      lr: 0.001
      schedule: linear
      warmup: 20
      max_gradient_norm: 1
      clip_weight: 0.01
      clip_size: 64
      check_every: 50
    by_model:
      retinexformer: {steps: 9000, ssim: 0.5, edge: 50}

  long-finetune:  # the second stage of the shipped Retinexformer, on crops nearer to a whole image
    extends: long
    selected: [retinexformer-visual-prs]
    train: {crop: 256, lr: 0.0002, warmup: 10, check_every: 25}
    by_model:
      retinexformer: {steps: 500, init_checkpoint: retinexformer-clip-prs-lol-v1}

  shipped:  # GainNet, as it ships
    dataset: lol-v1
    seeds: [0]
    selected: [gainnet]
    train: {steps: 8000, batch: 8, crop: 64, check_every: 200}
    by_model:
      gainnet: {options: {jitter: 0.2}}
      retinexformer: {steps: 3000, optimiser: muon, lr: 0.001, schedule: linear, warmup: 20, max_gradient_norm: 1}
    by_dataset:
      photo-mix:
        gainnet: {steps: 7000, crop: 96, options: {jitter: 0}}
        gainnet-curve: {steps: 7500, crop: 96}

  shipped-lol-v2:  # GainNet, as it ships for each of the two sets
    extends: shipped
    dataset: lol-v2-real
    train: {steps: 28000, ssim: 0.6, weight_decay: 0.02}
    by_dataset:
      lol-v2-synthetic:
        gainnet-patch: {steps: 14000, lr: 0.004, weight_decay: 0.1, options: {width: 24}}
