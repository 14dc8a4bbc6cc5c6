_target_: spkrec.models.MLP
hidden: 16
layers: 1  # or 2
single_network: false
impostors: codes  # or frames
codes: 32
balanced: true
max_seconds: null
loss: squared_error  # or cross_entropy
epochs: 200
batch_size: 256
learning_rate: 0.01
held_out: 0.1
patience: 30
seed: ${seed}
