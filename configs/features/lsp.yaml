defaults: [_common]

_target_: spkrec.features.LSP
