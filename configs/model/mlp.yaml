_target_: spkrec.models.MLP
hidden: 16  # units in each hidden layer
layers: 1  # hidden layers: 1 or 2
single_network: false  # true trains one network for all speakers
impostors: codes  # what stands for the other speakers: their VQ codes, or frames
codes: 32
balanced: true  # as many impostors as targets; false keeps their natural proportion
max_seconds: null  # of enrolment speech for each speaker; null is all
loss: squared_error  # or cross_entropy
epochs: 200
batch_size: 256
learning_rate: 0.01
held_out: 0.1  # the share of the enrolment speech that decides when to stop
patience: 30  # epochs
seed: ${seed}
