defaults:
  - clean

sample_rate: 8000
low_hz: 300
high_hz: 3400
