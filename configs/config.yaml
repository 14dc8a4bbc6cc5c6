defaults:
  - _self_
  - data: default
  - channel: clean
  - augment: none
  - features: mfcc
  - steps: null
  - model: vq
  - network: null
  - loss: null
  - trainer: default
  - logger: tensorboard
  - callbacks: null
  - optimizer: null
  - scheduler: null
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  # Hydra would read these two long files twice for each job of a sweep.
  - override hydra/help: null
  - override hydra/hydra_help: null

seed: 0
remove_offset: true  # subtracts each waveform's mean; with `background`, the default is that background's
streams: {}  # more front ends by name, beside `features`, which is the stream "audio"
steps: {}  # by name; they change the streams, in this order, before the model reads them
background: null  # a run's folder, a model file or `shipped`, whose trained parts are used as they are

network: {}  # the network that steps=network trains
loss: {}  # and its loss
callbacks: {}  # Lightning's, by name
optimizer: {}  # if empty, each training stage uses its own default
scheduler: {}

normalization:
  method: none  # none, z, t, s or cohort
  cohort_size: 200
  min_cohort: 8  # with fewer speakers in the background, scores stay as they are
  top: null  # adaptive: only this many of the highest impostor scores count
  symmetric: false  # true scores an entry's takes against the cohort's entries, so the cohort stores no frames

decision:
  _target_: spkrec.scoring.Decision
  false_accept: 0.01  # null sets no threshold, which saves the time of finding one
  margin: 30.0  # for safety, with n impostors the threshold aims at false_accept / (1 + margin / n)
  calibrate: false  # turns scores into log-likelihood ratios
  piece_seconds: 4.0  # of speech; longer takes are judged in pieces of this length
  # An entry's threshold rises by own_weight × (s − own_floor), where s is the mean score of its takes
  # against each other, clipped to lie between own_floor and own_ceiling.
  own_weight: 0.0
  own_floor: 0.0
  own_ceiling: null
  speaker_gate: 0.5  # for passwords: the share of impostors that speaker_score lets through
  sync_gate: 0.05  # and the share of dubbed takes that sync_score lets through

metric: accuracy  # what a sweep plots, and a search optimises
p_target: 0.01  # the target prior of the detection costs
figures: true  # DET curves, score histograms, and PNG copies of the pictures
cache_dir: ${oc.env:SPKREC_CACHE,.spkrec-cache}

hydra:
  output_subdir: null  # job.json holds the resolved config
  sweep:
    subdir: .  # each job names its own folder, from its settings and its data
  job:
    name: spkrec
  help:
    template: |
      Train and evaluate a system, or a sweep of them.

        spkrec run features=lsp model=vq data.path=corpus.csv
        spkrec run -m features=lsp,mfcc model.codes=8,32 seed=0,1,2
        spkrec run experiment=codebook_size
        spkrec run --config-dir my_configs model=mine

      == Options ==
      -m                   sweep over every combination of the comma-separated values
      --cfg job            print the settings, and run nothing
      --config-dir DIR     a folder of your own configs
      hydra.run.dir=DIR    where a single run's results go
      hydra.sweep.dir=DIR  where a sweep's results go

      == Groups (group=option) ==
      $APP_CONFIG_GROUPS
      == Settings (key=value) ==
      $CONFIG
