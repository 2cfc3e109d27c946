_base_ = ['_sweep.py']

description = 'BYOL with an unguided zoom of one size, and no cutout. A zoom below 1 pads.'
arms = {
    f'zoom_{zoom}': dict(
        config='byol_searched_knee',
        options={'FocusViews.crop': dict(min_zoom=zoom, max_zoom=zoom), 'FocusViews.cutout': None},
    )
    for zoom in (0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 2.0)
}
