# The design: each claim of the two papers, and what decides it. docs/scoring.md gives the rule and the keys.
# Change nothing here once a profile under `profiles` has scores.
format: 2
level: 0.95  # for all the claims together

profiles:  # for each dataset, in order of precedence: the first with every seed of a claim's arms decides it
  lol-v2-real: [paper, gpu, claims-real]
  lol-v2-synthetic: [paper, gpu, claims-synthetic]

# These scores were seen before this design was written, so they give estimates and never a verdict.
exploratory: {profile: laptop, dataset: lol-v1, caveat: leaked test set}

pools:  # arms that share an estimate of the variance over seeds. Those at λ = 1 are unstable, and keep their own
  - [hvi-fournet, cidnet, cidnet-equal-size, fournet-no-fourblock, fournet-no-spablock, fournet-srgb-only,
     fournet-no-edge, fournet-no-perceptual, fournet-no-ssim]
  - [retinexformer, retinexformer-prs, retinexformer-mixed, retinexformer-textual-prs, retinexformer-visual-prs,
     retinexformer-mixed-prs]

claims:
  - claim: HVI-FourNet beats CIDNet
    group: HVI-FourNet
    paper: HVI-FourNet, table 2
    dataset: lol-v2-real
    arms: {hvi-fournet: 1, cidnet: -1}
    metric: psnr_gt_mean
    reported: 0.21
    margin: 0.3
  - claim: HVI-FourNet beats a CIDNet of equal size
    group: HVI-FourNet
    paper: HVI-FourNet, table 2
    dataset: lol-v2-real
    arms: {hvi-fournet: 1, cidnet-equal-size: -1}
    metric: psnr_gt_mean
    reported: null  # the paper has no such control
    margin: 0.3
  - claim: HVI-FourNet beats CIDNet
    group: HVI-FourNet
    paper: HVI-FourNet, table 3
    dataset: lol-v2-synthetic
    arms: {hvi-fournet: 1, cidnet: -1}
    metric: psnr_gt_mean
    reported: 0.15
    margin: 0.3
  - claim: HVI-FourNet beats a CIDNet of equal size
    group: HVI-FourNet
    paper: HVI-FourNet, table 3
    dataset: lol-v2-synthetic
    arms: {hvi-fournet: 1, cidnet-equal-size: -1}
    metric: psnr_gt_mean
    reported: null  # the paper has no such control
    margin: 0.3
  - claim: The FourBlock helps
    group: HVI-FourNet
    paper: HVI-FourNet, table 5
    dataset: lol-v2-real
    arms: {hvi-fournet: 1, fournet-no-fourblock: -1}
    metric: psnr_gt_mean
    reported: 0.78
    margin: 0.3
  - claim: The SpaBlock helps
    group: HVI-FourNet
    paper: HVI-FourNet, table 5
    dataset: lol-v2-real
    arms: {hvi-fournet: 1, fournet-no-spablock: -1}
    metric: psnr_gt_mean
    reported: 0.65
    margin: 0.3
  - claim: The loss in HVI helps
    group: HVI-FourNet
    paper: HVI-FourNet, table 5
    dataset: lol-v2-real
    arms: {hvi-fournet: 1, fournet-srgb-only: -1}
    metric: psnr_gt_mean
    reported: 0.32
    margin: 0.3
  - claim: The edge term helps
    group: HVI-FourNet
    paper: HVI-FourNet, table 5
    dataset: lol-v2-real
    arms: {hvi-fournet: 1, fournet-no-edge: -1}
    metric: psnr_gt_mean
    reported: 0.4
    margin: 0.3
  - claim: The perceptual term helps
    group: HVI-FourNet
    paper: HVI-FourNet, table 5
    dataset: lol-v2-real
    arms: {hvi-fournet: 1, fournet-no-perceptual: -1}
    metric: psnr_gt_mean
    reported: 0.62
    margin: 0.3
  - claim: The SSIM term helps
    group: HVI-FourNet
    paper: HVI-FourNet, table 5
    dataset: lol-v2-real
    arms: {hvi-fournet: 1, fournet-no-ssim: -1}
    metric: psnr_gt_mean
    reported: 0.13
    margin: 0.3
  - claim: The L1 term prevents collapse
    group: HVI-FourNet
    paper: HVI-FourNet, table 5
    dataset: lol-v2-real
    profiles: [claims-collapse]
    arms: {hvi-fournet: 1, fournet-no-l1: -1}
    metric: collapse_rate
    reported: null  # one run, at 8.08 dB, which gives no rate
    margin: 0.2

  # CLIP-LLA at the paper's weight
  - claim: Mixed CLIP-LLA with PRS helps (λ = 1)
    group: CLIP-LLA at λ = 1
    paper: CLIP-LLA, table 3
    dataset: lol-v2-synthetic
    arms: {retinexformer-paper-weight: 1, retinexformer: -1}
    metric: psnr_gt_mean
    reported: 0.38
    margin: 0.3
  - claim: Mixed CLIP-LLA with PRS helps (λ = 1)
    group: CLIP-LLA at λ = 1
    paper: CLIP-LLA, table 1
    dataset: lol-v2-real
    arms: {retinexformer-paper-weight: 1, retinexformer: -1}
    metric: psnr_gt_mean
    reported: 0.17
    margin: 0.3
  - claim: Textual CLIP-LLA with PRS helps (λ = 1)
    group: CLIP-LLA at λ = 1
    paper: CLIP-LLA, table 1
    dataset: lol-v2-real
    arms: {retinexformer-textual-prs-paper-weight: 1, retinexformer: -1}
    metric: psnr_gt_mean
    reported: 0.92  # the paper reports a loss on 5 of its 7 datasets
    margin: 0.3
  - claim: Visual CLIP-LLA with PRS helps (λ = 1)
    group: CLIP-LLA at λ = 1
    paper: CLIP-LLA, table 1
    dataset: lol-v2-real
    arms: {retinexformer-visual-prs-paper-weight: 1, retinexformer: -1}
    metric: psnr_gt_mean
    reported: 0.17  # the larger of its two effects on LOL-v2
    margin: 0.3
  - claim: CLIP-LLA and PRS gain more together than apart (λ = 1)
    group: CLIP-LLA at λ = 1
    paper: CLIP-LLA, table 3
    dataset: lol-v2-synthetic
    arms:
      retinexformer-paper-weight: 1
      retinexformer-mixed-paper-weight: -1
      retinexformer-prs: -1
      retinexformer: 1
    metric: psnr_gt_mean
    reported: 1.2
    margin: 0.3
  - claim: Mixed CLIP-LLA with PRS helps perceptually (λ = 1)
    group: CLIP-LLA at λ = 1
    paper: CLIP-LLA, table 3
    dataset: lol-v2-synthetic
    arms: {retinexformer-paper-weight: 1, retinexformer: -1}
    metric: dists
    reported: -0.0034
    margin: 0.01
  - claim: The mixed form beats the textual one (λ = 1)
    group: CLIP-LLA at λ = 1
    paper: CLIP-LLA, table 2
    dataset: lol-v2-synthetic
    arms: {retinexformer-paper-weight: 1, retinexformer-textual-prs-paper-weight: -1}
    metric: dists
    reported: -0.07
    margin: 0.01
  - claim: The mixed form beats the visual one (λ = 1)
    group: CLIP-LLA at λ = 1
    paper: CLIP-LLA, table 2
    dataset: lol-v2-synthetic
    arms: {retinexformer-paper-weight: 1, retinexformer-visual-prs-paper-weight: -1}
    metric: dists
    reported: -0.003
    margin: 0.01

  # The same claims at the weight of this study's short runs. `reported` is still the paper's effect at λ = 1
  - claim: Mixed CLIP-LLA with PRS helps (λ = 0.01)
    group: CLIP-LLA at λ = 0.01, and PRS
    paper: CLIP-LLA, table 3
    dataset: lol-v2-synthetic
    arms: {retinexformer-mixed-prs: 1, retinexformer: -1}
    metric: psnr_gt_mean
    reported: 0.38
    margin: 0.3
  - claim: Mixed CLIP-LLA with PRS helps (λ = 0.01)
    group: CLIP-LLA at λ = 0.01, and PRS
    paper: CLIP-LLA, table 1
    dataset: lol-v2-real
    arms: {retinexformer-mixed-prs: 1, retinexformer: -1}
    metric: psnr_gt_mean
    reported: 0.17
    margin: 0.3
  - claim: Textual CLIP-LLA with PRS helps (λ = 0.01)
    group: CLIP-LLA at λ = 0.01, and PRS
    paper: CLIP-LLA, table 1
    dataset: lol-v2-real
    arms: {retinexformer-textual-prs: 1, retinexformer: -1}
    metric: psnr_gt_mean
    reported: 0.92
    margin: 0.3
  - claim: Visual CLIP-LLA with PRS helps (λ = 0.01)
    group: CLIP-LLA at λ = 0.01, and PRS
    paper: CLIP-LLA, table 1
    dataset: lol-v2-real
    arms: {retinexformer-visual-prs: 1, retinexformer: -1}
    metric: psnr_gt_mean
    reported: 0.17
    margin: 0.3
  - claim: CLIP-LLA and PRS gain more together than apart (λ = 0.01)
    group: CLIP-LLA at λ = 0.01, and PRS
    paper: CLIP-LLA, table 3
    dataset: lol-v2-synthetic
    arms: {retinexformer-mixed-prs: 1, retinexformer-mixed: -1, retinexformer-prs: -1, retinexformer: 1}
    metric: psnr_gt_mean
    reported: 1.2
    margin: 0.3
  - claim: Mixed CLIP-LLA with PRS helps perceptually (λ = 0.01)
    group: CLIP-LLA at λ = 0.01, and PRS
    paper: CLIP-LLA, table 3
    dataset: lol-v2-synthetic
    arms: {retinexformer-mixed-prs: 1, retinexformer: -1}
    metric: dists
    reported: -0.0034
    margin: 0.01
  - claim: The mixed form beats the textual one (λ = 0.01)
    group: CLIP-LLA at λ = 0.01, and PRS
    paper: CLIP-LLA, table 2
    dataset: lol-v2-synthetic
    arms: {retinexformer-mixed-prs: 1, retinexformer-textual-prs: -1}
    metric: dists
    reported: -0.07
    margin: 0.01
  - claim: The mixed form beats the visual one (λ = 0.01)
    group: CLIP-LLA at λ = 0.01, and PRS
    paper: CLIP-LLA, table 2
    dataset: lol-v2-synthetic
    arms: {retinexformer-mixed-prs: 1, retinexformer-visual-prs: -1}
    metric: dists
    reported: -0.003
    margin: 0.01
  - claim: PRS helps perceptually
    group: CLIP-LLA at λ = 0.01, and PRS
    paper: CLIP-LLA, table 3
    dataset: lol-v2-synthetic
    arms: {retinexformer-prs: 1, retinexformer: -1}
    metric: dists
    reported: -0.0017
    margin: 0.01

untested:
  - claim: Of H, V and I, I responds most to an amplitude swap
    paper: HVI-FourNet, figure 1
    status: demonstration
    reason: It cannot fail, since a swap of H or V leaves max(R, G, B) unchanged. See notebook 02
  - claim: HVI-FourNet and its blocks have the stated size
    paper: HVI-FourNet, section 4.3
    status: calibration
    reason: The architecture was fitted to these counts
  - claim: HVI-FourNet beats CIDNet on LOL-v1, by 0.87 dB
    paper: HVI-FourNet, table 1
    status: no data
    reason: 14 of the 15 test images show a scene of the training set
  - claim: HVI-FourNet beats CIDNet on MIT-5K, by 4.96 dB
    paper: HVI-FourNet, table 4
    status: no data
    reason: The training pairs are not available to this study
  - claim: Visual CLIP-LLA with PRS helps on LOL-v1, by 0.69 dB
    paper: CLIP-LLA, table 1
    status: no data
    reason: 14 of the 15 test images show a scene of the training set
  - claim: CLIP-LLA with PRS helps on SMID, by 2.73 dB (mixed) and 2.22 dB (visual)
    paper: CLIP-LLA, table 1
    status: no data
    reason: SMID is not available to this study
  - claim: CLIP-LLA with PRS wins 13 of 14 perceptual comparisons
    paper: CLIP-LLA, table 2
    status: no data
    reason: Four of the seven datasets are not available. In that table the mixed form wins 12
  - claim: PRS makes the network robust to noise
    paper: CLIP-LLA, section 3.3
    status: not tested
    reason: It needs an arm with plain downscaling, which the data loader lacks
  - claim: The baseline's convergence oscillates more
    paper: CLIP-LLA, figure 2
    status: not tested
    reason: The paper gives no quantity, and paired arms share the batches that cause their fluctuations
  - claim: CLIP-LLA and PRS add no inference cost
    paper: CLIP-LLA, table 1
    status: not tested
    reason: It holds by construction, since both change only the training
  - claim: CLIP-LLA and PRS carry over to other networks
    paper: CLIP-LLA, section 5
    status: not tested
    reason: The paper offers it as a possibility, and reports no result
