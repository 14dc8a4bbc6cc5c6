# The arguments of Lightning's Trainer. Add any other with a plus, as in +trainer.max_time=00:01:00:00.
accelerator: auto  # auto, cpu or cuda
devices: 1  # ranks on each node, or a list of cards
num_nodes: 1
max_epochs: null  # of a gradient stage; it also caps the passes of EM and LBG at full size
precision: null  # this and the next three concern gradient stages only
gradient_clip_val: null
accumulate_grad_batches: null
log_every_n_steps: null
threads: null  # for each process; null leaves the choice to torch. This one is not Lightning's
