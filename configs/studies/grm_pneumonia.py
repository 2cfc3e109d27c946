_base_ = ['_grm.py']

arms = {
    f'{network}_{method}': dict(finetune=f'grm/{network}_pneumonia', finetune_options=options)
    for network in _base_._networks
    for method, options in _base_._methods.items()
}
