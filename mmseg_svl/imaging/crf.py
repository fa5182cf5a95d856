"""The dense CRF that both papers refine with: two labels, two Potts kernels, one mean-field step."""

import cv2
import numpy as np

from mmseg_svl.utils.errors import UserError

GAUSSIAN_WIDTH, GAUSSIAN_WEIGHT = 3, 3
BILATERAL_WIDTH, COLOUR_WIDTH, BILATERAL_WEIGHT = 60, 5, 5


def _energy(q: np.ndarray) -> np.ndarray:
    return (-np.log(q + 1e-8) * (1 + np.exp(-q)) / 1.05).astype(np.float32)


# Tables over the 256 levels of the probability.
_SHADOW_ENERGY = _energy(np.arange(256) / 255)
_OTHER_ENERGY = _energy(1 - np.arange(256) / 255)
_LOGIT = _OTHER_ENERGY - _SHADOW_ENERGY
_BELIEF = np.tanh(_LOGIT / 2)  # Q(shadow) − Q(other): with two labels, the only channel to filter


def _gaussian_message(values: np.ndarray, width: float) -> np.ndarray:
    """The spatial kernel, normalised symmetrically. Both it and its norm are separable."""
    # A wide blur has no fine detail, so it is done on a smaller grid.
    step = max(1, int(width / GAUSSIAN_WIDTH))
    size = values.shape[::-1]
    if step > 1:
        values = cv2.resize(values, [-(-side // step) for side in size], interpolation=cv2.INTER_AREA)
    kernel = cv2.getGaussianKernel(2 * round(3 * width / step) + 1, width / step, cv2.CV_32F)

    def blur(array: np.ndarray) -> np.ndarray:
        return cv2.sepFilter2D(array, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT)

    rows, columns = (blur(np.ones(shape, np.float32)) for shape in ((len(values), 1), (1, values.shape[1])))
    norm = (rows / kernel.max()) ** -0.5 * (columns / kernel.max()) ** -0.5
    message = blur(values * norm)
    message *= norm
    return message if step == 1 else cv2.resize(message, size, interpolation=cv2.INTER_LINEAR)


def _ours(rgb: np.ndarray, probability: np.ndarray, scale: float) -> np.ndarray:
    from mmseg_svl.imaging.lattice import bilateral_message  # numba is slow to import

    belief = cv2.LUT(probability, _BELIEF)
    logit = bilateral_message(rgb, belief, BILATERAL_WIDTH * scale, COLOUR_WIDTH)
    logit *= BILATERAL_WEIGHT
    logit += GAUSSIAN_WEIGHT * _gaussian_message(belief, GAUSSIAN_WIDTH * scale)
    logit += cv2.LUT(probability, _LOGIT)
    odds_against = np.exp(np.negative(logit, out=logit), out=logit)  # in place, since new arrays cost more than this
    odds_against += 1
    return np.reciprocal(odds_against, out=odds_against)


def _pydensecrf(rgb: np.ndarray, probability: np.ndarray, scale: float) -> np.ndarray:
    try:
        from pydensecrf.densecrf import DenseCRF2D
    except ImportError as error:
        raise UserError(
            "This CRF backend is optional. To install it: "
            "pip install --upgrade cython setuptools wheel && pip install --no-build-isolation pydensecrf2==1.1"
        ) from error

    height, width = probability.shape
    crf = DenseCRF2D(width, height, 2)
    crf.setUnaryEnergy(np.stack([_OTHER_ENERGY[probability.ravel()], _SHADOW_ENERGY[probability.ravel()]]))
    crf.addPairwiseGaussian(sxy=GAUSSIAN_WIDTH * scale, compat=GAUSSIAN_WEIGHT)
    crf.addPairwiseBilateral(BILATERAL_WIDTH * scale, COLOUR_WIDTH, rgb.copy(), compat=BILATERAL_WEIGHT)
    return np.asarray(crf.inference(1))[1].reshape(height, width)


_BACKENDS = {"numba": _ours, "pydensecrf": _pydensecrf}


def dense_crf(rgb: np.ndarray, probability: np.ndarray, backend: str = "numba", scale: float = 1.0) -> np.ndarray:
    """Refine an 8-bit shadow probability along the edges of its RGB image, and return it in 8 bits.

    The kernels' widths are in pixels and suit about 640×480. `scale` multiplies them.
    """
    if backend not in _BACKENDS:
        raise UserError(f"The CRF backend is one of {', '.join(_BACKENDS)}, not {backend!r}.")
    if not (rgb.dtype == probability.dtype == np.uint8 and rgb.shape == (*probability.shape, 3) and rgb.ndim == 3):
        raise UserError(
            "dense_crf takes uint8 arrays of shapes (height, width, 3) and (height, width), not "
            f"{rgb.dtype} {rgb.shape} and {probability.dtype} {probability.shape}."
        )
    if not (rgb.size and scale > 0):
        raise UserError("dense_crf needs at least one pixel, and a scale above 0.")
    return (255 * _BACKENDS[backend](rgb, np.ascontiguousarray(probability), scale)).astype(np.uint8)


def load_kernels() -> None:
    """Ahead of their first use, if they are compiled already. Compiling them beside other work takes more memory."""
    from mmseg_svl.imaging.lattice import is_compiled

    if is_compiled():
        dense_crf(np.zeros((2, 2, 3), np.uint8), np.zeros((2, 2), np.uint8))
