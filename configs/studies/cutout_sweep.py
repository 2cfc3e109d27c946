_base_ = ['_sweep.py']

description = 'BYOL with an unguided cutout of one size in pixels, and no zoom.'
arms = {
    f'cutout_{side}': dict(
        config='byol_searched_knee',
        options={'FocusViews.cutout.size': (side, side), 'FocusViews.crop': None},
    )
    for side in (8, 16, 32, 48, 64, 96, 128)
}
