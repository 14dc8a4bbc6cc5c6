accelerator: auto  # auto, cpu or cuda
threads: null  # per process; null leaves the choice to torch
