defaults: [_common]

_target_: spkrec.features.LPCC
method: autocorrelation  # or covariance
