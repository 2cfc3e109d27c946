_base_ = ['_knee.py']

description = 'BYOL with FocusCrop, FocusCutout and FocusMask alone, in pairs and together.'
arms = {
    name: dict(
        config='byol_focus_knee',
        options={
            f'FocusViews.{step}': None
            for step in ('crop', 'cutout', 'mask')
            if step not in name.split('+')
        },
    )
    for name in (
        *('none', 'crop', 'cutout', 'mask'),
        *('crop+cutout', 'crop+mask', 'cutout+mask', 'crop+cutout+mask'),
    )
}
