"""Confidence machines on the USPS handwritten digits, after Vovk's slides on them.

    python examples/usps.py usps.npz --out plots

The file holds `X`, 256 pixels an image, and the digits `y`: docs/data.md says where they come from. This
prints a row for each experiment, and draws the cumulative errors, uncertain sets and empty sets of its first
permutation. It needs `pip install scikit-learn`.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from sklearn.svm import SVC

from stream_cp import ConformalClassifier, TransductiveClassifier

LEVELS = (0.99, 0.95)
SVM_EXAMPLES = 300
SLIDES = "The slides, TCM at 99%: 1.01% errors, 11.32% uncertain, 5.70% in the second half."


def blur(images):
    """The slides name no preprocessing. This one was chosen because it comes close to their figures."""
    soft = gaussian_filter(images.reshape(-1, 16, 16), sigma=(0, 0.75, 0.75)).reshape(len(images), -1)
    return (soft - soft.mean(axis=1, keepdims=True)) / soft.std(axis=1, keepdims=True)


def svm_score(xs, ys):
    """How far each example lies on the wrong side of an SVM that parts its class from the rest."""
    points = np.array([list(x.values()) for x in xs])
    kernel = (points @ points.T / points.shape[1]) ** 3
    # The solver stops early, at a place that depends on the order of its input: so fix that order.
    order = np.lexsort(points.T)
    scores = np.full(len(ys), np.inf)
    for number in np.unique(ys):
        kin = ys == number
        if 1 < kin.sum() < len(ys):
            svm = SVC(kernel="precomputed").fit(kernel[np.ix_(order, order)], kin[order])
            scores[kin] = -svm.decision_function(kernel[np.ix_(kin, order)])
    return scores


def experiments(images, digits):
    """For each name: a new model, the images and digits, and how many of them a permutation takes."""
    blurred, pair, half = blur(images), np.isin(digits, (2, 3)), len(digits) // 2
    tcm = TransductiveClassifier()
    icm = ConformalClassifier(tcm.clone(), max(LEVELS), schedule=[half], transductive=tcm)
    return {
        "tcm-raw": (tcm, images, digits, None),
        "tcm": (tcm, blurred, digits, None),
        "icm": (icm, blurred, digits, None),
        "pair": (tcm, blurred[pair], digits[pair], None),
        "pair-small": (tcm, blurred[pair], digits[pair], SVM_EXAMPLES),
        "pair-svm": (TransductiveClassifier(score=svm_score), blurred[pair], digits[pair], SVM_EXAMPLES),
    }


def outcomes(model, images, digits):
    """Indexed by level, then example, then (error, uncertain, empty). A set warming up is uncertain."""
    rows = []
    for image, digit in zip(images, digits.tolist(), strict=True):
        x = dict(enumerate(image.tolist()))
        sets = [model.predict_one(x, with_set=True, confidence_level=level) for level in LEVELS]
        model.learn_one(x, digit)
        sizes = [np.inf if region.includes_unknown else len(region) for region in sets]
        rows.append([(digit not in s, size > 1, size == 0) for s, size in zip(sets, sizes, strict=True)])
    return np.array(rows).swapaxes(0, 1)


def draw(name, run, path):
    figure = Figure(figsize=(11, 4), layout="constrained")
    for axes, level, flags in zip(figure.subplots(1, len(LEVELS)), LEVELS, run, strict=True):
        axes.plot(flags.cumsum(axis=0), label=["errors", "uncertain", "empty"])
        axes.plot([0, len(flags)], [0, (1 - level) * len(flags)], "k:", label="errors allowed")
        axes.set(title=f"{name} at {level:.0%}", xlabel="examples", ylabel="cumulative count")
        axes.legend()
    figure.savefig(path)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("plots"), help="the folder for the plots")
    parser.add_argument("--permutations", type=int, default=5)
    parser.add_argument("--rows", type=int, help="use only the first so many images")
    parser.add_argument("--only", nargs="+", metavar="EXPERIMENT")
    options = parser.parse_args(arguments)
    if not options.data.is_file():
        parser.error(f"there is no file {options.data}")
    with np.load(options.data) as data:
        known = experiments(data["X"][: options.rows].astype(float), data["y"][: options.rows])
    if unknown := set(options.only or ()) - known.keys():
        parser.error(f"there is no experiment {min(unknown)!r}: choose from {', '.join(known)}")
    options.out.mkdir(parents=True, exist_ok=True)

    print("experiment  level  examples  errors  uncertain  in 2nd half   empty")
    for name in options.only or known:
        model, images, digits, limit = known[name]
        seeds = range(options.permutations)
        orders = [np.random.default_rng(seed).permutation(len(digits))[:limit] for seed in seeds]
        runs = np.array([outcomes(model.clone(), images[order], digits[order]) for order in orders])
        draw(name, runs[0], options.out / f"{name}.png")
        for level, flags in zip(LEVELS, runs.swapaxes(0, 1), strict=True):
            errors, uncertain, empty = flags.mean(axis=(0, 1))
            size = flags.shape[1]
            late = flags[:, size // 2 :, 1].mean()
            print(
                f"{name:10} {level:6.0%} {size:9} {errors:7.2%} {uncertain:10.2%} {late:12.2%} {empty:7.2%}"
            )
    print(SLIDES)


if __name__ == "__main__":
    main()
