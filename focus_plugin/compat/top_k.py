"""MMPretrain's configs ask for top-5 accuracy, which raises after an epoch with fewer classes.

Such a `k` is left out. It can go when `Accuracy` does that.
"""

from typing import Any

from wrapt import wrap_function_wrapper


def _compute_metrics(upstream: Any, metric: Any, args: tuple, kwargs: dict) -> Any:
    results = args[0] if args else kwargs['results']
    if results and 'pred_score' in results[0]:
        classes = len(results[0]['pred_score'])
        metric.topk = tuple(k for k in metric.topk if k <= classes) or metric.topk
    return upstream(results)


def apply(single_label: Any) -> None:
    wrap_function_wrapper(single_label.Accuracy, 'compute_metrics', _compute_metrics)
