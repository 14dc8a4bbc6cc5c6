defaults: [_common]

_target_: spkrec.features.BFCC
filters: null  # 26, or order + 2 if that is more
low_hz: 0.0
high_hz: null
