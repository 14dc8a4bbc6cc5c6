_target_: spkrec.networks.Softmax
