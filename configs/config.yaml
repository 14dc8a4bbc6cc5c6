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

seed: 0
remove_offset: true  # takes each waveform's mean off it; a given background keeps its own way
streams: {}  # more front ends by name, beside `features`, which is the stream "audio"
steps: {}  # by name; they change the streams, in this order, before the model reads them
background: null  # a run's folder, a model file or `shipped`, whose trained parts are used as they are

network: {}  # of steps=network
loss: {}
callbacks: {}  # Lightning's, by name
optimizer: {}  # empty leaves each stage its own
scheduler: {}

normalization:
  method: none  # none, z, t, s or cohort
  cohort_size: 200
  min_cohort: 8  # with fewer speakers in the background, scores stay as they are
  top: null  # adaptive: only this many of the highest impostor scores count
  symmetric: false  # an entry's own takes meet the cohort's entries, so that the cohort keeps no frames

decision:
  _target_: spkrec.scoring.Decision
  false_accept: 0.01  # null sets no threshold, which saves the time of finding one
  margin: 30.0  # with this many impostors, the rate aimed at is half the rate stated
  calibrate: false  # turns scores into log-likelihood ratios
  piece_seconds: 4.0  # of speech; longer takes are judged in pieces of this length
  own_weight: 0.0  # an entry's threshold rises by this share of its takes' scores against each other,
  own_floor: 0.0  # counted from here
  own_ceiling: null  # up to here
  speaker_gate: 0.5
  sync_gate: 0.05

metric: accuracy  # what a sweep plots, and a search optimises
p_target: 0.01  # the prior of the detection costs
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

      == Groups (group=option) ==
      $APP_CONFIG_GROUPS
      == Settings (key=value) ==
      $CONFIG
