# The papers' claims, and what decides each one. docs/scoring.md gives the rules. Change nothing here after seeing scores.
# A contrast is [what the paper says is better, what it is better than, the metric].
level: 0.95  # for all the contrasts together
claims:
  - claim: Of H, V and I, I responds most to an amplitude swap
    kind: swap
    contrasts: [[amplitude of I, amplitude of H, psnr], [amplitude of I, amplitude of V, psnr]]
  - claim: HVI-FourNet and its blocks have the stated parameters and GMAC
    kind: sizes
    tolerance: 0.01
  - claim: HVI-FourNet beats CIDNet
    contrasts: [[hvi-fournet, cidnet, psnr_gt_mean]]
  - claim: The FourBlock helps
    contrasts: [[hvi-fournet, fournet-no-fourblock, psnr_gt_mean]]
  - claim: The SpaBlock helps
    contrasts: [[hvi-fournet, fournet-no-spablock, psnr_gt_mean]]
  - claim: The loss in HVI helps
    contrasts: [[hvi-fournet, fournet-srgb-only, psnr_gt_mean]]
  - claim: The L1 term helps
    contrasts: [[hvi-fournet, fournet-no-l1, psnr_gt_mean]]
  - claim: The edge term helps
    contrasts: [[hvi-fournet, fournet-no-edge, psnr_gt_mean]]
  - claim: The perceptual term helps
    contrasts: [[hvi-fournet, fournet-no-perceptual, lpips_vgg]]
  - claim: The SSIM term helps
    contrasts: [[hvi-fournet, fournet-no-ssim, ssim]]
  - claim: Training collapses without L1
    kind: collapse
    run: fournet-no-l1
    tolerance: 3  # a run has collapsed if it failed, or if its PSNR is within this many dB of the input's
  - claim: Textual CLIP-LLA with PRS helps
    contrasts: [[retinexformer-textual-prs, retinexformer, psnr_gt_mean]]
  - claim: Visual CLIP-LLA with PRS helps
    contrasts: [[retinexformer-visual-prs, retinexformer, psnr_gt_mean]]
  - claim: Mixed CLIP-LLA with PRS helps
    contrasts: [[retinexformer-mixed-prs, retinexformer, psnr_gt_mean]]
  - claim: PRS helps perceptually
    contrasts: [[retinexformer-prs, retinexformer, lpips_vgg]]
  - claim: CLIP-LLA and PRS raise fidelity only together
    contrasts:
      - [retinexformer-mixed-prs, retinexformer, psnr_gt_mean]
      - [retinexformer, retinexformer-mixed, psnr_gt_mean]
      - [retinexformer, retinexformer-prs, psnr_gt_mean]
  - claim: The mixed form is best
    contrasts:
      - [retinexformer-mixed-prs, retinexformer-textual-prs, psnr_gt_mean]
      - [retinexformer-mixed-prs, retinexformer-visual-prs, psnr_gt_mean]
  - claim: Together they improve LPIPS and DISTS
    contrasts: [[retinexformer-mixed-prs, retinexformer, lpips_vgg], [retinexformer-mixed-prs, retinexformer, dists]]
  - claim: The baseline's convergence oscillates more
    kind: oscillation
    contrasts: [[retinexformer-mixed-prs, retinexformer, oscillation]]
  - claim: They carry over to another backbone
    contrasts: [[fournet-mixed-prs, hvi-fournet, psnr_gt_mean]]
