defaults: [_common]

_target_: spkrec.features.LPC
method: autocorrelation  # or covariance
