_base_ = ['_knee.py']

description = 'BYOL, MoCo v2 and SimCLR, each with its Default views and with Focus views.'
_methods = ('byol', 'mocov2', 'simclr')
arms = {
    f'{method}_{views}': dict(config=f'{method}_{views}_knee')
    for method in _methods
    for views in ('default', 'focus')
}
compare = [(f'{method}_focus', f'{method}_default') for method in _methods]
