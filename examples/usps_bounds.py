"""What three methods can promise about errors on the USPS digits, after Vovk's slides.

    python examples/usps_bounds.py usps.npz

The file and the preprocessing are those of usps.py. This needs `pip install scikit-learn` too.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from usps import LEVELS, blur, outcomes

from stream_cp import TransductiveClassifier, bounds

RISK = 0.01
TRAINING_SHARE = 7291 / 9298


def compression(images, digits):
    """A cubic SVM for each digit against the rest. The ten together err only where one of them does."""
    cut, classes = round(TRAINING_SHARE * len(digits)), np.unique(digits)
    kept, each, margins = [], [], []
    for digit in classes:
        kin = digits[:cut] == digit
        svm = SVC(kernel="poly", degree=3, C=1e6).fit(images[:cut], kin)
        kept.append(len(svm.support_))
        # The bound speaks only for a model that gets all of its training examples right.
        fits = svm.score(images[:cut], kin) == 1
        each.append(bounds.compression_bound(kept[-1], cut, RISK / len(classes)) if fits else 1.0)
        margins.append(svm.decision_function(images[cut:]))
    error = np.mean(classes[np.argmax(margins, axis=0)] != digits[cut:])
    return sum(each), error, f"{np.mean(kept):.0f} support vectors and {np.mean(each):.1%} a digit"


def hold_out(images, digits):
    """The nearest neighbour among the first half, tested on the second."""
    half = len(digits) // 2
    wrong = KNeighborsClassifier(1).fit(images[:half], digits[:half]).predict(images[half:]) != digits[half:]
    bound = bounds.holdout_bound(wrong.sum(), len(wrong), RISK)
    return bound, wrong.mean(), f"{wrong.sum()} errors in {len(wrong)}"


def conformal(images, digits):
    """The nearest-neighbour TCM. Its error is chosen, and paid for in sets with several digits."""
    errors, uncertain, _ = outcomes(TransductiveClassifier(), images, digits)[0].T
    return 1 - LEVELS[0], errors.mean(), f"{uncertain.mean():.1%} of sets uncertain"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    path = parser.parse_args(arguments).data
    if not path.is_file():
        parser.error(f"there is no file {path}")
    with np.load(path) as data:
        # The original test set is the harder one. Every bound here needs both parts to be alike.
        order = np.random.default_rng(0).permutation(len(data["y"]))
        images, digits = blur(data["X"][order].astype(float)), data["y"][order]

    print(f"{'method':12} {'promised':>9} {'observed':>9}")
    for method in (compression, hold_out, conformal):
        promised, observed, note = method(images, digits)
        print(f"{method.__name__:12} {promised:9.2%} {observed:9.2%}  {note}")
    slides = bounds.compression_bound(274, 7291, RISK)
    print(f"The slides' 274 support vectors in 7,291 give {slides:.1%} a digit.")


if __name__ == "__main__":
    main()
