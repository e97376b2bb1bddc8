# One-element profile and dataset axes give each of them its own entries in dvc.lock, so switching back reruns nothing.
# Every output persists: DVC would otherwise delete it before its stage runs. Each stage replaces its own when done.
vars:
  - stage: python -m lowlight.pipeline

stages:
  plan:
    desc: Check the settings. A run is retrained only when its file in the plan changes.
    matrix: &study
      profile: ["${profile}"]
      dataset: ["${dataset}"]
    cmd: ${stage} --profile ${profile} --dataset ${dataset} plan
    always_changed: true  # a user's model can read any file
    outs:
      - results/${profile}/${dataset}/plan: &git {cache: false, persist: true}
      - outputs/${profile}/${dataset}/notebook-sources: *git  # hashes that ignore a notebook's stored outputs

  data:
    desc: Make or download the dataset unless it is there, check it, and split it by scene.
    matrix: *study
    cmd: ${stage} --profile ${profile} --dataset ${dataset} data
    deps:
      - results/${profile}/${dataset}/plan/data.json
    outs:
      - data/${dataset}: *git  # DVC never removes or copies your files
      - results/${profile}/${dataset}/pairs.json: *git
      - results/${profile}/${dataset}/data.json: *git

  baselines:
    matrix: *study
    cmd: ${stage} --profile ${profile} --dataset ${dataset} baselines
    deps:
      - results/${profile}/${dataset}/pairs.json
      - results/${profile}/${dataset}/plan/scoring.json
    outs:
      - outputs/${profile}/${dataset}/baselines: &dvc {persist: true}
      - results/${profile}/${dataset}/references/unchanged: *git
      - results/${profile}/${dataset}/references/gamma: *git
      - results/${profile}/${dataset}/references/auto-exposure: *git
      - results/${profile}/${dataset}/references/clahe: *git
      - results/${profile}/${dataset}/references/retrieval: *git

  external:
    foreach: ${external}
    do:
      cmd: ${stage} --profile ${profile} --dataset ${dataset} external ${key}
      deps:
        - results/${profile}/${dataset}/plan/external/${key}.json  # holds the hash of the checkpoint or the outputs
        - results/${profile}/${dataset}/pairs.json
        - results/${profile}/${dataset}/plan/scoring.json
      outs:
        - results/${profile}/${dataset}/references/${key}: *git

  score:  # listed before `train`, so that DVC scores each run as soon as it ends
    matrix: &runs
      profile: ["${profile}"]
      dataset: ["${dataset}"]
      seed: ${seeds}
      run: ${selected}
    cmd: ${stage} --profile ${profile} --dataset ${dataset} score ${item.run} ${item.seed}
    deps:  # the training record stands for the checkpoint, which a fresh clone lacks
      - results/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/training.json
      - results/${profile}/${dataset}/data.json
      - results/${profile}/${dataset}/plan/scoring.json
    outs:
      - outputs/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/pictures: *dvc
      - results/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/scores.csv: *git
      - results/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/means.json: *git
      - results/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/scoring.json: *git
    metrics:  # a cached copy, so that `dvc metrics diff` also works on the profiles that git ignores
      - outputs/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/means.json: *dvc

  train:
    desc: Notebook 07.
    matrix: *runs
    cmd: ${stage} --profile ${profile} --dataset ${dataset} train ${item.run} ${item.seed}
    deps:
      - results/${profile}/${dataset}/data.json
      - results/${profile}/${dataset}/plan/runs/${item.run}.json
    outs:
      - outputs/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/model.safetensors: *dvc
      - outputs/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/07_train.ipynb: *dvc
      - results/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/training.json: *git
    plots:
      - results/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/curve.csv: {cache: false, persist: true, x: step, y: loss}

  elsewhere:
    desc: Each run on datasets that it was not trained on.
    matrix:
      profile: ["${profile}"]
      dataset: ["${dataset}"]
      seed: ${seeds}
      run: ${selected}
      other: ${elsewhere}
    cmd: ${stage} --profile ${profile} --dataset ${dataset} elsewhere ${item.run} ${item.seed} ${item.other}
    deps:
      - results/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/training.json
      - results/${profile}/${dataset}/plan/elsewhere/${item.other}.json
      - data/${item.other}
    outs:
      - results/${profile}/${dataset}/runs/${item.run}/seed-${item.seed}/on-${item.other}: *git

  retrieval-elsewhere:
    desc: The nearest training target, on the pairs of `elsewhere`.
    matrix:
      profile: ["${profile}"]
      dataset: ["${dataset}"]
      other: ${elsewhere}
    cmd: ${stage} --profile ${profile} --dataset ${dataset} retrieval-elsewhere ${item.other}
    deps:
      - results/${profile}/${dataset}/pairs.json
      - results/${profile}/${dataset}/plan/elsewhere/${item.other}.json
      - data/${item.other}
    outs:
      - results/${profile}/${dataset}/references/retrieval.elsewhere/on-${item.other}: *git

  timing:
    matrix: *study
    cmd: ${stage} --profile ${profile} --dataset ${dataset} timing
    deps:
      - results/${profile}/${dataset}/plan/runs
    outs:
      - results/${profile}/${dataset}/timing.json: *git

  sizes:
    cmd: ${stage} sizes
    deps: [lowlight/models]
    outs:
      - results/sizes.json: *git

  explain:
    desc: The notebooks that need no dataset.
    matrix:
      profile: ["${profile}"]
      dataset: ["${dataset}"]
      notebook: [01_hvi_colour_space, 04_clip_guidance, 05_architectures, 11_speed, 12_your_photos]
    cmd: ${stage} --profile ${profile} --dataset ${dataset} notebook ${item.notebook}
    deps: [lowlight, "outputs/${profile}/${dataset}/notebook-sources/${item.notebook}.json", results/laptop/lol-v1/runs]
    params: [benchmark]
    outs:
      - outputs/${profile}/${dataset}/notebooks/${item.notebook}.ipynb: *dvc

  analyse:
    desc: The notebooks whose measurements are kept.
    matrix:
      profile: ["${profile}"]
      dataset: ["${dataset}"]
      notebook: [02_amplitude_swap, 03_pixel_reordering, 06_data_audit]
    cmd: ${stage} --profile ${profile} --dataset ${dataset} notebook ${item.notebook} --save
    deps:
      - outputs/${profile}/${dataset}/notebook-sources/${item.notebook}.json
      - lowlight
      - results/${profile}/${dataset}/pairs.json
    outs:
      - outputs/${profile}/${dataset}/notebooks/${item.notebook}.ipynb: *dvc
      - results/${profile}/${dataset}/${item.notebook}: *git

  report:
    desc: >-
      Tables and figures, from the small files in results/ alone. For a study that results/claims.yaml names, notebook 09
      also rewrites results/claims.md and its plot. Several studies share them, so they are no stage's outputs.
    matrix:
      profile: ["${profile}"]
      dataset: ["${dataset}"]
      notebook: [08_evaluate, 09_ablations, 10_figures]
    cmd: ${stage} --profile ${profile} --dataset ${dataset} notebook ${item.notebook} --save
    deps:
      - outputs/${profile}/${dataset}/notebook-sources/${item.notebook}.json
      - lowlight
      - results/claims.yaml
      - results/curves/lol-v1/runs/retinexformer
      - results/curves/lol-v1/runs/retinexformer-mixed-prs
      - results/reported.csv
      - results/reported-sizes.csv
      - results/shipped
      - results/sizes.json
      - results/${profile}/${dataset}/data.json
      - results/${profile}/${dataset}/timing.json
      - results/${profile}/${dataset}/plan/report.json
      - results/${profile}/${dataset}/references
      - results/${profile}/${dataset}/runs
    outs:
      - outputs/${profile}/${dataset}/notebooks/${item.notebook}.ipynb: *dvc
      - results/${profile}/${dataset}/${item.notebook}: *git

  site:
    matrix: *study
    cmd: ${stage} --profile ${profile} --dataset ${dataset} site
    deps:
      - lowlight
      - outputs/${profile}/${dataset}/notebooks
    outs:
      - outputs/${profile}/${dataset}/site: *dvc

  ship:  # each training.json holds the recipe and the hash of the data
    foreach:
      gainnet-photo: {profile: shipped, run: gainnet-curve, dataset: photo-mix}
      gainnet-lol-v1: {profile: shipped, run: gainnet, dataset: lol-v1}
      gainnet-lol-v2-real: {profile: shipped-lol-v2, run: gainnet, dataset: lol-v2-real}
      gainnet-lol-v2-synthetic: {profile: shipped-lol-v2, run: gainnet-patch, dataset: lol-v2-synthetic}
      hvi-fournet-lol-v1: {profile: long, run: hvi-fournet, dataset: lol-v1}
    do:
      frozen: true
      cmd: ${stage} ship ${key} ${item.run} ${item.dataset} --profile ${item.profile}
      params: ["profiles.${item.profile}", "runs.${item.run}", models]
      outs:
        - lowlight/weights/${key}.safetensors: *git
        - results/shipped/${key}: *git

  ship-finetuned:  # the second command starts from the weights that the first ships
    frozen: true
    cmd:
      - ${stage} ship retinexformer-clip-prs-lol-v1 retinexformer-visual-prs lol-v1 --profile long
      - ${stage} ship retinexformer-clip-prs-lol-v1 retinexformer-visual-prs lol-v1 --profile long-finetune
    params: [profiles.long, profiles.long-finetune, runs.retinexformer-visual-prs, models]
    outs:
      - lowlight/weights/retinexformer-clip-prs-lol-v1.safetensors: *git
      - results/shipped/retinexformer-clip-prs-lol-v1: *git
