"""Trains scikit-learn's pipelines on seeded data, and converts them with skl2onnx.

    python -m tests.support.models.export_pipelines FOLDER NAME...

It runs in the sklearn environment. FOLDER/NAME gets model.onnx as skl2onnx writes it by default,
plain.onnx without the final ZipMap, and inputs.npz with rows that were not trained on.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import skl2onnx
from sklearn import base, compose, datasets, ensemble, impute, linear_model, pipeline, svm, tree
from sklearn import preprocessing as pre

_FEATURES = 30
_FRESH_ROWS = 10_000


@dataclass(frozen=True)
class _Recipe:
    estimator: Any
    classes: int = 2  # A regressor learns their numbers.
    rows: int = 3000
    steps: tuple[Any, ...] = (impute.SimpleImputer(), pre.StandardScaler())


_ENCODERS = compose.make_column_transformer(
    (pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False), [0]),
    (pre.OrdinalEncoder(), [0]),
    (pipeline.make_pipeline(impute.SimpleImputer(), pre.Binarizer()), [1, 2]),
    (pipeline.make_pipeline(impute.SimpleImputer(), pre.Normalizer()), [3, 4, 5]),
    (pipeline.make_pipeline(impute.SimpleImputer(), pre.MinMaxScaler()), [6, 7]),
)

_RECIPES = {
    "logistic": _Recipe(linear_model.LogisticRegression()),
    "logistic-5": _Recipe(linear_model.LogisticRegression(), 5),
    "forest": _Recipe(ensemble.RandomForestClassifier(random_state=0)),
    "forest-5": _Recipe(ensemble.RandomForestClassifier(random_state=0), 5),
    "forest-regressor": _Recipe(ensemble.RandomForestRegressor(max_features=5, random_state=0)),
    "boosted": _Recipe(ensemble.GradientBoostingClassifier(random_state=0)),
    "boosted-5": _Recipe(ensemble.GradientBoostingClassifier(max_features=5, random_state=0), 5),
    "histogram-boosted": _Recipe(ensemble.HistGradientBoostingClassifier(random_state=0), steps=()),
    "tree": _Recipe(tree.DecisionTreeClassifier(random_state=0), 3),
    "svm": _Recipe(svm.SVC(probability=True, random_state=0), 3, rows=500),
    "svm-votes": _Recipe(svm.SVC(kernel="poly"), 4, rows=200),
    "svm-regressor": _Recipe(svm.SVR(), rows=200),
    "ridge": _Recipe(linear_model.Ridge()),
    "adaboost": _Recipe(ensemble.AdaBoostClassifier(n_estimators=5, random_state=0), 3, rows=200),
    "encoders": _Recipe(linear_model.LogisticRegression(), steps=(_ENCODERS,)),
}


def _write(recipe: _Recipe, folder: Path) -> None:
    x, y = datasets.make_classification(
        recipe.rows + _FRESH_ROWS,
        _FEATURES,
        n_informative=_FEATURES // 2,
        n_classes=recipe.classes,
        random_state=0,
    )
    x = x.astype(np.float32)
    # The first feature is a category, and the others have gaps.
    x[np.random.default_rng(0).random(x.shape) < 0.01] = np.nan
    x[:, 0] = np.arange(len(x)) % 4
    model = pipeline.make_pipeline(*recipe.steps, recipe.estimator)
    model.fit(x[: recipe.rows], y[: recipe.rows])
    has_zipmap = base.is_classifier(recipe.estimator)
    plain = {id(recipe.estimator): {"zipmap": False}} if has_zipmap else None
    for name, options in {"model.onnx": None, "plain.onnx": plain}.items():
        converted = skl2onnx.to_onnx(model, x[:1], options=options)
        (folder / name).write_bytes(converted.SerializeToString())
    np.savez(folder / "inputs.npz", allow_pickle=False, X=x[recipe.rows :])


def main() -> None:
    folder = Path(sys.argv[1])
    for name in sys.argv[2:]:
        print(f"dev: training {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            staged = Path(scratch, name)
            staged.mkdir()
            _write(_RECIPES[name], staged)
            staged.rename(folder / name)


if __name__ == "__main__":
    main()
