defaults: [default]

devices: 2  # ranks on each node, which share the training of the UBM
num_nodes: 1
