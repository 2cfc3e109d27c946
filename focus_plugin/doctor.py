"""What is installed, and what is wrong with it. Works when the stack does not import."""

import platform
import subprocess
import sys
from importlib import metadata

from . import __version__

# Distributions that install under one import name, and so overwrite each other.
FAMILIES = {
    'mmengine': ['mmengine', 'mmengine-lite', 'onedl-mmengine'],
    'mmcv': ['mmcv-lite', 'mmcv', 'mmcv-full', 'onedl-mmcv'],
    'mmpretrain': ['mmpretrain', 'onedl-mmpretrain'],
    'cv2': [
        'opencv-python-headless',
        'opencv-python',
        'opencv-contrib-python',
        'opencv-contrib-python-headless',
    ],
    **{name: [name] for name in ('torch', 'torchvision', 'numpy', 'pydicom')},
}
_TRY_THE_STACK = """
import cv2, torch, torchvision, focus_plugin, mmpretrain.models, mmpretrain.datasets
from focus_plugin.models.cuda import working_gpus
from focus_plugin.models.precision import fastest_dtype
from focus_plugin.parallel import usable_cores
gpus = working_gpus()
print(f'{usable_cores()} cores, {", ".join(gpus) or "no GPU"}; training in {fastest_dtype()}')
"""
_IMPORT_FIXES = {
    'libGL': 'pip install --force-reinstall --no-deps opencv-python-headless',
    'libglib': 'pip install --force-reinstall --no-deps opencv-python-headless',
    'libxcb': 'pip install --force-reinstall --no-deps opencv-python-headless',
    'torchvision::': 'install torch and torchvision together, from one index',
}


def _installed(names: list[str]) -> dict[str, str]:
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


def examine() -> tuple[list[str], list[str]]:
    """Lines of facts, and lines of problems with their fixes."""
    facts = [f'{"focus_plugin":12} {__version__}', f'{"python":12} {platform.python_version()}']
    problems = []
    for module, names in FAMILIES.items():
        found = _installed(names)
        described = [f'{v} ({name})' if name != module else v for name, v in found.items()]
        facts.append(f'{module:12} {", ".join(described) or "missing"}')
        # mmcv-lite requires the GUI build, and the same version's headless one may cover it.
        covered = set(found) == set(FAMILIES['cv2'][:2]) and len(set(found.values())) == 1
        if not found:
            problems.append(f'{module} is missing. Fix: pip install {names[0]}')
        elif len(found) > 1 and not covered:
            problems.append(
                f'{" and ".join(found)} overwrite each other as `{module}`. Fix: pip uninstall '
                f'{" ".join(found)}, then install only one of them.'
            )
    # In another process, which a broken binary cannot take this one down with.
    trial = subprocess.run([sys.executable, '-c', _TRY_THE_STACK], capture_output=True, text=True)
    if trial.returncode == 0:
        facts.append(f'{"devices":12} {trial.stdout.splitlines()[-1]}')
    elif 'FocusError: ' in trial.stderr:
        problems.append(trial.stderr.rpartition('FocusError: ')[2].strip())
    else:
        cause = (trial.stderr.strip() or f'exit status {trial.returncode}').splitlines()[-1]
        fixes = [fix for sign, fix in _IMPORT_FIXES.items() if sign in cause]
        fix = fixes[0] if fixes else 'install the package again in a new environment'
        problems.append(f'The stack does not import: {cause}. Fix: {fix}')
    return facts, problems
